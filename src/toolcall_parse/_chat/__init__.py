"""The chat protocol, on plain wire dicts and without I/O."""
