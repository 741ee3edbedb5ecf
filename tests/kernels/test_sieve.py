import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.sieve import Op, Sieve, count_plain, last_of, rebuild_batch
from tests.kernels.garbage import mangle
from tests.support.batches import (
    CONTROL,
    HEADER_BYTES,
    TRANSACTIONAL,
    Record,
    build_batch,
    parse_batches,
)

NAMES = ["a", "ab", ""]
TEXTS = [None, b"", b"a", b"ab", b"ba", b"tRUE", b"1", b"1.0", b"-2", b"1e1", b"10"]
NUMBER = re.compile(rb"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
HAS_A = Sieve([b"a"], [], [(Op.IS_NULL, 0, 0), (Op.NOT, 0, 0)])


def number_in(text):
    if len(text) > 64 or not NUMBER.fullmatch(text):
        return None
    is_whole = text.lstrip(b"+-").isdigit() and -(2**63) <= int(text) < 2**63
    return int(text) if is_whole else float(text)


def model_test(op, left, right):
    if op == Op.IS_NULL:
        return left is None
    if left is None or right is None:
        return None
    if op in (Op.EQUAL, Op.LESS):
        left, right = number_in(left), number_in(right)
        if left is None or right is None:
            return None
        if type(left) is not type(right):
            left, right = float(left), float(right)
        return left == right if op == Op.EQUAL else left < right
    return {
        Op.IS_TRUE: left.lower() == b"true",
        Op.SAME: left == right,
        Op.CONTAINS: right in left,
        Op.STARTS_WITH: left.startswith(right),
        Op.ENDS_WITH: left.endswith(right),
    }[op]


def model(steps, slots):
    stack = []
    for op, left, right in steps:
        if op == Op.NOT:
            stack[-1] = None if stack[-1] is None else not stack[-1]
        elif op in (Op.AND, Op.OR):
            pair, decisive = (stack.pop(), stack.pop()), op == Op.OR
            stack.append(decisive if decisive in pair else None if None in pair else not decisive)
        else:
            stack.append(model_test(op, slots[left], slots[right]))
    return stack[0]


def random_steps(rng, depth):
    op = rng.choice([Op.AND, Op.OR, Op.NOT] if depth else list(Op)[3:])
    if not depth:
        return [(op, rng.randrange(len(NAMES)), rng.randrange(len(NAMES) + len(TEXTS)))]
    parts = [random_steps(rng, rng.randrange(depth)) for _ in range(1 if op == Op.NOT else 2)]
    return [step for part in parts for step in part] + [(op, 0, 0)]


def random_records(rng):
    def headers():
        count = rng.randrange(6)
        return tuple((rng.choice([*NAMES, "b"]), rng.choice(TEXTS)) for _ in range(count))

    return [Record(b"v", None, rng.randrange(99), headers()) for _ in range(rng.randint(1, 20))]


@pytest.mark.parametrize("seed", range(4))
def test_a_program_keeps_the_records_that_the_model_does(seed):
    rng, kept_count = random.Random(seed), 0
    for _ in range(150):
        steps, start = random_steps(rng, rng.randrange(5)), rng.randrange(98, 103)
        data = build_batch(random_records(rng), base_offset=100)
        expected = [
            record
            for record in parse_batches(data)[0].records
            if record.offset >= start
            and model(steps, [*map(dict(record.headers).get, NAMES), *TEXTS])
        ]
        sieve = Sieve([name.encode() for name in NAMES], TEXTS, steps)
        offsets, records, newest_ms = sieve.sift(data, data[HEADER_BYTES:], start, True)
        assert list(offsets) == [record.offset for record in expected]
        rebuilt = b""
        if expected:
            rebuilt = bytes(rebuild_batch(data, records, len(offsets), 0, newest_ms))
            (batch,) = parse_batches(rebuilt)
            assert batch.records == expected
            assert batch.max_timestamp == max(record.timestamp for record in expected)
        together = sieve.narrow_plain(3 * data, start, 1 << 20, True)
        assert together == (3 * rebuilt, 3 * len(expected), 3 * len(data))
        kept_count += len(expected)
    assert kept_count > 100


numbers = st.one_of(
    st.text("+-.eE019 x", max_size=6),
    st.floats().map(repr),
    st.integers(-3, 3)
    .flatmap(lambda n: st.sampled_from([n + 2**63, n - 2**63, n + 2**64]))
    .map(str),
    st.sampled_from(["0" * 63 + "1", "0" * 64 + "1", "1e99999999999", "1e-99999999999"]),
).map(str.encode)


@given(st.lists(numbers, min_size=1, max_size=8))
def test_numbers_are_read_and_compared_as_python_does(texts):
    data = build_batch([Record(b"", headers=(("a", text),)) for text in texts])
    for constant in texts:
        for op in (Op.EQUAL, Op.LESS):
            for steps in ([(op, 0, 1)], [(op, 0, 1), (Op.NOT, 0, 0)]):
                offsets = Sieve([b"a"], [constant], steps).sift(data, data[HEADER_BYTES:], 0, False)
                expected = [n for n, text in enumerate(texts) if model(steps, [text, constant])]
                assert list(offsets[0]) == expected


def test_many_batches_are_narrowed_up_to_one_that_needs_more_care():
    records = [Record(b"", headers=(("a", b""),))]
    plain, size = build_batch(records), len(build_batch(records))
    transactional = build_batch(records, flags=TRANSACTIONAL)
    data = plain + build_batch(records, flags=CONTROL) + transactional
    data += (packed := build_batch(records, codec="gzip"))
    assert HAS_A.narrow_plain(data, 0, 1000, True) == (plain + transactional, 2, 3 * size)
    assert HAS_A.narrow_plain(data, 0, 1000, False) == (plain, 1, 2 * size)
    assert HAS_A.narrow_plain(data, 0, size - 1, True) == (b"", 0, 0)
    assert last_of(data) == packed


def test_mangled_records_give_only_bytes_of_the_batch():
    rng = random.Random(1)
    for _ in range(500):
        data = build_batch(random_records(rng))
        body = bytes(mangle(rng, data[HEADER_BYTES:]))
        assert set(HAS_A.sift(data, body, 0, True)[1]) <= set(body)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [(Op.NOT, 0, 0)],
        [(Op.SAME, 0, 0), (Op.AND, 0, 0)],
        [(Op.SAME, 0, 0), (Op.SAME, 0, 0)],
        [(Op.SAME, 0, 1)],
        [(Op.SAME, -1, 0)],
        [(99, 0, 0)],
    ],
)
def test_a_program_that_would_leave_its_memory_is_refused(steps):
    with pytest.raises(ValueError, match=r"program|slot"):
        Sieve([b"a"], [], steps)


def test_batches_count_as_plain_only_if_nothing_of_them_is_to_be_left_out():
    records = [Record(b"a"), Record(b"b")]
    plain = build_batch(records)
    assert count_plain(plain * 2, 0) == 4
    others = [build_batch(records, flags=each) for each in (TRANSACTIONAL, CONTROL)]
    others += build_batch(records, codec="gzip"), plain[:-1], plain[:57] + bytes(4) + plain[61:]
    assert [count_plain(plain + each, 0) for each in others] == [0] * 5
    assert count_plain(plain, 1) == 0
