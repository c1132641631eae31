"""Concepts: a sparse code of patches, and what it tells of a classifier."""
