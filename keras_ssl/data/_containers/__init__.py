"""Containers, which hold image files under names: folders, archives and parquet files."""
