"""How well concepts name things, explain a classifier, and take a shortcut away."""
