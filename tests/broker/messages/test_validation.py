import asyncio
from contextlib import closing

import pytest

from siltmq._broker.messages.validation import Validator
from siltmq._clock import system_clock
from siltmq._errors import ErrorCode
from siltmq._kernels.policies import Policies
from siltmq._kernels.writes import Writes
from siltmq._records.compression import Codec
from siltmq._storage.policy import Policy
from tests.kernels.small_shard import route_of
from tests.support.batches import Record, build_batch, compress, encode_record
from tests.support.direct import send
from tests.support.simulation import SimulatedDisk, open_broker, simulated

MIB = 1 << 20
EMPTY_XERIAL_BLOCK = b"\x00\x00\x00\x01\x00"


def writes_of(batches):
    writes, start = Writes(b"".join(batches)), 0
    for batch in batches:
        writes.add("orders", 0, start, len(batch))
        start += len(batch)
    return writes


def validate(batches, max_bytes=4 * MIB):
    """Whether the loop did all of it, and each batch's error code."""
    writes = writes_of(batches)
    with closing(Validator(max_bytes, Policies(Policy()), system_clock)) as validator:
        if not (on_loop := validator.validate_quickly(writes)):
            asyncio.run(validator.validate_rest(writes))
    return on_loop, [writes.outcome(index)[0] for index in range(len(batches))]


def zeros(size):
    return build_batch([bytes(size)], codec="zstd")


@pytest.mark.parametrize(("size", "count"), [(MIB, 1), (100, 10_000)])
def test_an_ordinary_request_is_checked_on_the_loop(size, count):
    assert validate([zeros(size)] * count) == (True, [0] * count)


@pytest.mark.parametrize(("size", "count"), [(3 * MIB, 1), (MIB, 3), (0, 20_000)])
def test_a_request_that_takes_long_is_finished_on_a_thread(size, count):
    assert validate([zeros(size)] * count) == (False, [0] * count)


def test_batches_that_inflate_to_almost_nothing_cannot_keep_the_loop():
    payload = compress("xerial", encode_record(Record(b"a"), 0)) + EMPTY_XERIAL_BLOCK * 50_000
    on_loop, _ = validate([build_batch([b"a"], codec="xerial", payload=payload)] * 9)
    assert not on_loop


def test_the_limit_on_a_batch_is_exact():
    size = len(encode_record(Record(bytes(2000)), 0))
    assert validate([zeros(2001), zeros(2000)], size)[1] == [ErrorCode.MESSAGE_TOO_LARGE, 0]


def test_sound_batches_are_never_refused_for_how_much_they_inflate_to_together():
    assert validate([zeros(4 * MIB - 100)] * 30) == (False, [0] * 30)


def test_after_eight_bombs_a_requests_other_compressed_batches_are_not_tried():
    bomb, too_large = zeros(5 * MIB), ErrorCode.MESSAGE_TOO_LARGE
    _, errors = validate([*[bomb] * 7, zeros(1), bomb, zeros(1), build_batch([b"plain"])])
    assert errors == [*[too_large] * 7, 0, too_large, too_large, 0]


def test_a_long_request_shares_the_thread_with_a_later_one():
    finished = []

    async def check(validator, count):
        await validator.validate_rest(writes_of([zeros(3 * MIB)] * count))
        finished.append(count)

    async def both(validator):
        await asyncio.gather(check(validator, 50), check(validator, 1))

    with closing(Validator(4 * MIB, Policies(Policy()), system_clock)) as validator:
        asyncio.run(both(validator))
    assert finished == [1, 50]


@pytest.mark.parametrize("codec", ["none", "zstd"])
@pytest.mark.parametrize("cleanup", ["compact", "compact,delete"])
@simulated
async def test_a_compacted_topic_refuses_a_whole_batch_for_one_keyless_record(cleanup, codec):
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create("t", 1, None, {"cleanup.policy": cleanup, "index.keys": "false"})
    keyed, keyless = [Record(b"v", b"k"), Record(None, b"")], Record(b"v")
    assert await send(broker, "t", [keyless, *keyed], codec=codec) == (ErrorCode.INVALID_RECORD, -1)
    assert await send(broker, "t", keyed, codec=codec) == (0, 0)


async def recompress(validator, batches, finished):
    writes, route = writes_of(batches), route_of(1)
    route.max_batch_bytes = 4 * MIB
    writes.route({"orders": route}, all_replicas=True)
    if not (on_loop := validator.validate_quickly(writes)):
        await validator.validate_rest(writes)
    finished.append((on_loop, [writes.outcome(index)[0] for index in range(len(batches))]))


def recompress_together(codec, *requests, max_bytes=4 * MIB):
    """As `validate` for each request, in the order in which they were finished."""
    finished = []

    async def together(validator):
        await asyncio.gather(*(recompress(validator, each, finished) for each in requests))

    with closing(Validator(max_bytes, Policies(Policy(codec=codec)), system_clock)) as validator:
        asyncio.run(together(validator))
    return finished


@pytest.mark.parametrize(
    ("size", "count", "on_loop"), [(16_000, 2, True), (100_000, 1, False), (1, 200, False)]
)
def test_only_a_little_is_recompressed_on_the_loop(size, count, on_loop):
    batches = [build_batch([bytes(size)])] * count
    assert recompress_together(Codec.GZIP, batches) == [(on_loop, [0] * count)]


def test_a_long_recompression_shares_the_thread_with_a_later_one():
    batch = build_batch([bytes(MIB)])
    assert recompress_together(Codec.GZIP, [batch] * 5, [batch]) == [(False, [0]), (False, [0] * 5)]


def test_a_batch_that_takes_a_whole_turn_to_inflate_is_still_recompressed():
    assert recompress_together(Codec.LZ4, [zeros(17 * MIB)], max_bytes=32 * MIB) == [(False, [0])]


def test_a_request_swells_only_so_far_and_while_no_other_does():
    bombs, too_large = [zeros(3 * MIB)] * 6, ErrorCode.MESSAGE_TOO_LARGE
    assert recompress_together(Codec.NONE, bombs, bombs[:1]) == [
        (False, [0, 0, *[too_large] * 4]),
        (False, [0]),
    ]
