"""The page of `runs.explore`."""
