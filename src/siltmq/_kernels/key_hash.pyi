def key_hash(topic: int, key: bytes) -> int:
    """`topic` is the topic's first queue."""

def mask_hashes(kept_bits: int) -> None:
    """Force collisions in this process, for tests. All 64 bits set undoes it."""
