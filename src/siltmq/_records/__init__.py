"""Kafka v2 record batches, the only message format on disk."""
