"""Published networks, written in Keras and filled with the tensors of their PyTorch originals."""
