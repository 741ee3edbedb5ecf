"""What a shard knows from its frames, and the snapshots of that."""
