"""The file system: its interface, the real one, and a data directory's identity and space."""
