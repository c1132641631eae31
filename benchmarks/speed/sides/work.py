"""What lightly and this package both do in a comparison. Either environment can import it."""

VIEW_SIZE = 32
CONVNET = {"filters": [32, 64, 128, 256], "strides": [1, 2, 2, 2], "units": 0}
HEAD = (512, 128)
TEMPERATURE = 0.2
LEARNING_RATE = 3e-3
