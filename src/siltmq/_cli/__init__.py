"""The siltmq command."""
