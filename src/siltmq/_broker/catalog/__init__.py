"""What every node knows of topics, shards and settings, and the records that define it."""
