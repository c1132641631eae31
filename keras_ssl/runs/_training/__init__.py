"""Trains a recipe into a run folder."""
