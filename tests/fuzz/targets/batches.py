"""Record batches: their validation, their codecs, and every kernel that walks over records."""

from contextlib import suppress
from dataclasses import astuple, replace

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.batch import find_record
from siltmq._kernels.half_groups import half_groups
from siltmq._kernels.key_table import KeyTable, StoredKeys
from siltmq._kernels.parcels import Parcels
from siltmq._kernels.pieces import UnsoundError
from siltmq._kernels.stored_records import StoredRecords
from siltmq._kernels.validation import validate
from siltmq._records.batch import Batch
from siltmq._records.compression import Codec, deflate, inflate
from tests.fuzz.inputs import RAW, SEALED, choose, choosing, exact, sealed_batch, sealing
from tests.fuzz.mutations import odd_number, odd_text
from tests.fuzz.target import target
from tests.kernels.small_shard import (
    LOTS,
    MAX_INFLATED_BYTES,
    SmallShard,
    inflate_a_little,
    policies_of,
    route_of,
    writes_of,
)
from tests.kernels.test_cleaning import File
from tests.kernels.validation_model import verdict
from tests.support.batches import CODECS, HEADER_BYTES, Record, build_batch, compress

_NOW_MS = 1_800_000_000_000
_HEADERS = ("silt-tag", b"a"), ("silt-keys", b"k1 k2"), ("silt-id", b"7"), ("é", None)
_WISHES = [
    [("silt-delay-ms", b"5000")],
    [("silt-deliver-at", b"%d" % (_NOW_MS + 9))],
    [("silt-half-group", b"shop"), ("silt-half-check-ms", b"10")],
]
_PLAIN = [Record(b"value", b"k", _NOW_MS, _HEADERS), Record(None, b"k", _NOW_MS + 1)]
_HELD = [Record(b"v", b"k", _NOW_MS, (*_HEADERS[:2], *wish)) for wish in _WISHES]
_RULES = [
    {},
    {"indexes_keys": True, "takes_delays": True},
    {"compacts": True, "max_past_ms": 1000, "max_future_ms": 1000},
    {"codec": Codec.LZ4, "takes_delays": True},
    {"codec": Codec.NONE},
]


def _validated(batch, rules):
    writes = writes_of([(0, batch)], exact)
    writes.arrival_ms, writes.max_delay_ms = _NOW_MS, 10**9
    writes.collect_keys(policies_of(**rules), 8)
    writes.route({"t": route_of(1)}, False)
    validate(writes, lambda *packed: exact(inflate_a_little(*packed)), deflate)
    return writes


def _produced_seeds():
    for rules in _RULES:
        for codec in "none", "gzip":
            yield choosing(_RULES, rules) + SEALED + build_batch(_PLAIN + _HELD, codec=codec)
    yield b"\0" + RAW + build_batch(_PLAIN, producer_id=7, producer_epoch=0, base_sequence=0)


def _change_field(rng, data):
    """A new batch, with the same rules and one odd record."""
    odd = rng.choice([None, odd_text(rng, "a b").encode(), b"%d" % odd_number(rng, 64)])
    records = rng.sample(_PLAIN + _HELD, 3)
    old, (name, _) = records[0], rng.choice([*_HEADERS, *rng.choice(_WISHES)])
    changes = {"key": odd, "value": odd, "timestamp": odd_number(rng, 64)}
    changes["headers"] = (*old.headers, (name, odd))
    records[0] = replace(old, **dict(rng.sample(list(changes.items()), 2)))
    return data[:1] + SEALED + build_batch(rng.sample(records, 3), codec=rng.choice(CODECS))


@target(_produced_seeds, change_field=_change_field)
def produced_batch(data):
    """The kernel agrees with the model, and Python can read whatever is stored."""
    rules, data = choose(_RULES, data)
    seals, batch = sealing(data)
    batch = sealed_batch(batch) if seals else batch
    writes = _validated(batch, rules)
    error = writes.outcome(0)[0]
    if not (rules or any(each & 7 for each in batch[22:23])):
        assert error == verdict(batch)
    if error:
        return False
    shard, parcels = SmallShard(), writes.parcels or Parcels()
    half_groups(writes)
    shard.admit(writes)
    if not writes.refused:
        stored = Batch(memoryview(shard.frames[0][0]))
        assert sealed_batch(bytes(stored.data)) == stored.data
        records, count = list(stored.records()), Batch(memoryview(batch)).header.record_count
        assert len(records) + len(parcels) == count
        found = StoredRecords(stored.data, stored.body())
        for record in records:
            assert found.record(record.offset, None, LOTS, LOTS)[:3] == astuple(record)[1:4]
    return True


def _stored_seeds():
    yield build_batch(_PLAIN + _HELD)
    yield build_batch([Record(None, b"k")] * 70)


@target(_stored_seeds)
def stored_batch(data):
    """Nothing validates a batch again that has its checksum, be it from a backup or a leader."""
    batch = sealed_batch(data)
    header, body = exact(batch[:HEADER_BYTES]), exact(batch[HEADER_BYTES:])
    find_record(header, body, 0, 0, True)
    records, keys, table = StoredRecords(header, body), StoredKeys(header, body, 1, 1), KeyTable()
    while not keys.move(table, 0, 16):
        pass
    table.freeze()
    table.sorted()
    found = [records.record(offset, b"k", 8, 2) for offset in (0, 1, 65)]
    placed = sealed_batch(bytes(8) + batch[8:23] + (99).to_bytes(4) + batch[27:])
    with suppress(RefusedError, UnsoundError):
        File([(1, placed)]).compact()
    return any(found)


_CODECS = Codec.GZIP, Codec.SNAPPY, Codec.LZ4, Codec.ZSTD


def _codec_seeds():
    for name in CODECS[1:]:
        codec = Codec.SNAPPY if name == "xerial" else Codec[name.upper()]
        yield choosing(_CODECS, codec) + compress(name, b"one, two, " * 9)


@target(_codec_seeds)
def codecs(data):
    (codec, packed), room = choose(_CODECS, data), exact(bytes(MAX_INFLATED_BYTES))
    try:
        plain = bytes(inflate(codec, exact(packed), room))
    except RefusedError as refusal:
        if refusal.code not in (ErrorCode.INVALID_RECORD, ErrorCode.MESSAGE_TOO_LARGE):
            raise
        return False
    assert inflate(codec, exact(deflate(codec, plain)), room) == plain
    return True


def _bucket_seeds():
    parcels = _validated(build_batch(_HELD), {"takes_delays": True}).parcels
    for batch, *_ in parcels.for_bucket([(0, len(parcels))], LOTS):
        yield batch


@target(_bucket_seeds)
def held_messages(data):
    """They come out of a bucket as they went in, and are delivered as a valid batch."""
    parcels, again = Parcels(), Parcels()
    try:
        parcels.load(exact(sealed_batch(data)), 0, 99, exact(b"\x02"), 0)
    except ValueError:
        return False
    whole = [(0, len(parcels))]
    parcels.runs(*whole[0])
    for batch, *_ in parcels.for_bucket(whole, LOTS):
        again.load(exact(batch), 0, 99, b"", 0)
    for index in range(len(parcels)):
        assert again.content(index) == parcels.content(index)
        assert again.facts(index)[:-1] == parcels.facts(index)[:-1]
    for batch, *_ in parcels.for_queue(whole, LOTS, _NOW_MS):
        assert verdict(batch) == ErrorCode.NONE
    return bool(parcels)
