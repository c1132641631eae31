"""Each backend's way to take a gradient, to loop, and to share a batch."""
