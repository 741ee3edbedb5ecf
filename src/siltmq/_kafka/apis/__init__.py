"""One module per Kafka API: its messages, its versions and its handler, exposed as `API`."""
