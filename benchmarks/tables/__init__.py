"""Turns the result files into the figures of the README and the docs."""
