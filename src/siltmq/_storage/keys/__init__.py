"""Finds messages by key and by time. docs/internals.md says how."""
