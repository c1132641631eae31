"""Jobs that look through a set of images by their features."""
