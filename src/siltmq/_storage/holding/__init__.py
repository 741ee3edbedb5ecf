"""Keeps delayed and half messages in their target's shard. docs/delays.md says how."""
