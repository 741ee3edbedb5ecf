"""The broker's parts as they are on a node of a cluster."""
