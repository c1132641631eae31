"""A file per family of image formats. `_decoder.py` is their interface."""
