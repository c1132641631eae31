"""What lightly and this package both do in a comparison. Either environment can import it."""

VIEW_SIZE = 32
HEAD = (512, 128)
TEMPERATURE = 0.2
LEARNING_RATE = 3e-3
