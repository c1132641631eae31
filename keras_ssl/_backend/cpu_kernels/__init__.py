"""Makes TensorFlow faster on a CPU."""
