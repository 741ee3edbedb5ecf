"""Sending a capture to a cluster, and timing each message."""
