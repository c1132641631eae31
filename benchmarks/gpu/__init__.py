"""One command for a machine with a GPU. Only the modules named `*_side` start a framework."""
