"""The partition of a key, as Kafka's Java client chooses it: by MurmurHash2."""

import struct

_SEED = 0x9747B28C
_FACTOR = 0x5BD1E995
_WORD = 0xFFFFFFFF


def partition_of_key(key: bytes, partition_count: int) -> int:
    whole = len(key) & ~3
    state = _SEED ^ len(key)
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        word = word * _FACTOR & _WORD
        state = (state * _FACTOR ^ (word ^ word >> 24) * _FACTOR) & _WORD
    if whole < len(key):
        state = (state ^ int.from_bytes(key[whole:], "little")) * _FACTOR & _WORD
    state = (state ^ state >> 13) * _FACTOR & _WORD
    return ((state ^ state >> 15) & 0x7FFFFFFF) % partition_count
