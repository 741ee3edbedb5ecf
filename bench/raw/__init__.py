"""A lean Kafka client, for loads that the Java client is too slow for."""
