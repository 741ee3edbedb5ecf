"""Finds messages by key and by time. docs/lookup.md says how."""
