"""Topics, messages and groups, free of any wire format."""
