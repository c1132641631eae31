"""Takes a model to where it is used: features, predictions and exports."""
