"""Encryption, for every listener and between nodes: certificates, and one connection's cipher."""
