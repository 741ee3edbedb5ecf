"""Entries of the key index, and random records with keys, in plain Python."""

import struct
from typing import NamedTuple

from siltmq._storage.policy import Policy, new_policies
from tests.support.batches import Record, _sized

_ENTRY = struct.Struct("<QqqII")
WORDS = [b"", b"a", b"b", b"a b", b"\xff", b"longer than two words of the hash"]


class Entry(NamedTuple):
    hash: int
    age: int
    offset: int
    queue: int
    generation: int = 0


def entries_in(data):
    return [Entry(*fields) for fields in _ENTRY.iter_unpack(data)]


def packed(entries):
    return b"".join(_ENTRY.pack(*entry) for entry in entries)


def keys_of(record):
    words = []
    for name, value in record.headers:
        if name == "silt-keys" and value:
            words += filter(None, value.split(b" "))
        elif name == "silt-id" and value:
            words.append(value)
        elif name == "silt-origin-offset" and value:
            words.append(name.encode() + _sized(value))
    return words if record.key is None else [record.key, *words]


def random_record(rng):
    headers = tuple(
        (
            rng.choice(
                ("silt-keys", "silt-keys", "silt-keyz", "", "silt-id", "silt-origin-offset")
            ),
            rng.choice((None, b" ".join(rng.choices(WORDS, k=rng.randrange(4))))),
        )
        for _ in range(rng.choice((0, 0, 1, 3)))
    )
    value = rng.choice((None, rng.randbytes(rng.randrange(9))))
    return Record(value, rng.choice([None, *WORDS]), rng.randrange(-1, 50), headers)


def two_topics():
    """Queues 1 and 2 are a topic that indexes keys, and queue 3 is one that doesn't."""
    policies = new_policies()
    policies.assign(1, 2, 1, Policy(indexes_keys=True))
    policies.assign(3, 1, 3, Policy())
    return policies
