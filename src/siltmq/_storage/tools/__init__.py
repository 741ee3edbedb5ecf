"""What `siltmq check` and `siltmq dump` do with a stopped shard's files."""
