"""A shard's log: its frames, and how they are appended, synced, recovered and cut back."""
