"""The sides of comparisons. Each runs in a process of its own, takes a JSON job and prints JSON."""
