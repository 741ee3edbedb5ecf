"""This node's copies of shards, and replacing one by its leader's files."""
