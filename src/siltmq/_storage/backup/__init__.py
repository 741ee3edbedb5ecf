"""The archive of a backup: its layout, how it is read, and what makes a shard of its files."""
