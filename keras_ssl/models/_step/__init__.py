"""The training step that all methods share, and the `fit` around it."""
