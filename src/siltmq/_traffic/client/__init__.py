"""Reaching a cluster as a Kafka client."""
