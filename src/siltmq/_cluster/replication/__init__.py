"""Electing a shard's leader, and streaming its log to the followers."""
