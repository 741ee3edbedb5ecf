"""The Kafka front end: wire formats only."""
