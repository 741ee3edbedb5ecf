"""Shards: the commit log, its index, snapshots and recovery."""
