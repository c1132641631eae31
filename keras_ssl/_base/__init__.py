"""Checks, extras, safe writing and the files of a run. Nothing here imports Keras."""
