"""What etcd holds of the nodes and shards, and who changes that."""
