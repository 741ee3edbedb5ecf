"""Who leads a shard, and when its frames count as committed."""
