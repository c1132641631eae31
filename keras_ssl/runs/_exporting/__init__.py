"""Writes models in formats that run without this package."""
