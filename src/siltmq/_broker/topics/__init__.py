"""Topics and their partitions: finding, creating, changing and deleting them."""
