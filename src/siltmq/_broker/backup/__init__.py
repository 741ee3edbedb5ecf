"""Backups of a running broker or cluster, and their restore. docs/backup.md explains the cut."""
