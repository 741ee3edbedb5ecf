"""Kafka's feature flags, which tell clients what protocols to speak. The levels are fixed."""

EPOCH = 1
"""A client follows the highest epoch that it has seen, so this rises when a level changes."""

LEVELS = {
    # KIP-848's consumer groups.
    "group.version": 1,
    # 4.0-IV3. Consoles take this for the broker's release, and pick their admin calls by it.
    "metadata.version": 25,
    # KIP-932's share groups, with the dead-letter topics of KIP-1191.
    "share.version": 2,
    # KIP-890. Producers that speak the earlier protocol are served too.
    "transaction.version": 2,
}
