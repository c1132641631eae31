"""Sources, which give a set of images in any rendering."""
