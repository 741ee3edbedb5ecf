"""Tag expressions and SQL92, and the kernel that runs them."""

from siltmq._kernels.sieve import Op, Sieve
from siltmq._records.batch import Batch, NewRecord, build_messages
from siltmq._records.filters import FilterError, parse_filter, parse_sql
from tests.fuzz.inputs import CUT, exact, parts_of, sealed_batch
from tests.fuzz.target import target
from tests.kernels.test_sieve import model
from tests.support.batches import HEADER_BYTES

_TEXTS = [
    "a || b||é",
    "*",
    "TAGS IS NOT NULL AND TAGS in ('a', 'it''s')",
    "NOT (n BETWEEN - 1 AND .5e1 OR n >= 120L) /* why */ -- so",
    "\"n\" <> 1 AND s CONTAINS 'a' OR s NOT STARTSWITH 'b' AND s ENDSWITH 'c' AND s = TRUE",
]


def _batch_with(headers):
    return build_messages([NewRecord(0, None, b"v", headers), NewRecord(0, None, b"v")])


@target(lambda: [CUT.join([text.encode(), b"a", b"1.5", b"abc"]) for text in _TEXTS])
def filter_text(data):
    """With three headers' values. No record matches both a condition and its negation."""
    text, *values = parts_of(data, 4)
    text = text.decode(errors="surrogateescape")
    try:
        wanted = parse_filter(text)
    except FilterError as error:
        if not 1 <= error.position <= len(text) + 1:
            raise
        return False
    batch = Batch(exact(_batch_with(list(zip((b"silt-tag", b"n", b"s"), values, strict=True)))))
    matching = set(wanted.offsets_in(batch, batch.body()))
    narrowed = wanted.narrow(batch, batch.body())
    assert {each.offset for each in (narrowed.records() if narrowed else ())} == matching
    try:
        is_sql, opposite = parse_sql(text) is wanted, parse_sql(f"NOT ({text}\n)")
    except FilterError:
        return True
    assert not is_sql or matching.isdisjoint(opposite.offsets_in(batch, batch.body()))
    return True


def _program_seeds():
    for op in list(Op)[3:]:
        steps = bytes([op, 0, 2, Op.NOT, 0, 0, op, 1, 0, Op.OR, 0, 0])
        yield CUT.join(
            [steps, b"-1.5e3", b"10", b"true", _batch_with([(b"a", b"9"), (b"b", None)])]
        )


@target(_program_seeds)
def filter_program(data):
    """Steps, two headers' values and a constant, as the model has it; then any bytes as a batch."""
    code, first, second, constant, other = parts_of(data, 5)
    steps = list(zip(code[::3], code[1::3], code[2::3], strict=False))
    try:
        sieve = Sieve([b"a", b"b"], [constant], steps)
    except ValueError:
        return False
    batch = build_messages([NewRecord(0, None, b"v", [(b"a", first), (b"b", second)])])
    offsets, *_ = sieve.sift(exact(batch[:HEADER_BYTES]), exact(batch[HEADER_BYTES:]), 0, True)
    assert bool(offsets) == bool(model(steps, [first, second, constant]))
    sieve.narrow_plain(exact(sealed_batch(other)), 0, 1 << 20, True)
    return True
