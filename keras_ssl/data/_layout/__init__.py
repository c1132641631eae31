"""The splits and the classes that the names of folders imply, and what is left out."""
