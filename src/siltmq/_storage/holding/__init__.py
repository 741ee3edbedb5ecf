"""Keeps delayed and half messages in their target's shard. docs/internals.md says how."""
