"""The jobs beside training, one per module."""
