"""Three nodes of siltmq or of Kafka."""
