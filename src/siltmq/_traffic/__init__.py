"""Records topics of any Kafka-protocol cluster, and replays them against another."""
