"""What consumer and share groups have in common: the broker assigns their partitions."""
