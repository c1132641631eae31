"""Decoders, which turn a file into pixels, and the steps from those to a model's input."""
