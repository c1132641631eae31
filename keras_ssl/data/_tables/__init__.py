"""Tables, whose columns give files their labels, splits and groups."""
