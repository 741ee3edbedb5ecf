"""The request by which a node tells another's Kafka port that it is no client."""

import struct

PEER_API_KEY = 0x7369
"""Kafka has no such API."""
GREETING = struct.pack(">ihhih", 10, PEER_API_KEY, 0, 0, -1)
