"""The real clients of Kafka and RocketMQ, in the programs of src/."""
