"""Turns ResNets that were trained in PyTorch into zoo folders."""
