"""From a recipe and settings to a compiled model."""
