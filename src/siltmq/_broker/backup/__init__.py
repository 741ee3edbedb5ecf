"""Backups of a running broker or cluster, and their restore. docs/internals.md explains the cut."""
