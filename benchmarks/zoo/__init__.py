"""Makes the zoo's entries, and measures their sparse codes."""
