"""Which files a shard has, and how they come, go and are verified."""
