"""Where partitions lie: in which shards, and on which disks and nodes."""
