import random

import pytest

from siltmq._errors import ErrorCode
from siltmq._kernels import placing
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._kernels.verifying import Verification
from tests.kernels.garbage import mangle
from tests.kernels.plans import SIZE, offsets_in, reads_of, shard_with


@pytest.mark.parametrize("interval", [0, 4096])
def test_no_flipped_bit_is_served_and_what_comes_before_it_is(interval):
    shard, position = shard_with([0, 0, 1], interval), HEADER_BYTES + SIZE
    for bit in range(8 * SIZE):
        shard.log[position + bit // 8] ^= 1 << bit % 8
        assert offsets_in(shard.fetch(reads_of(0))) == [0]
        plan = shard.plan(reads_of(1, 0))
        shard.gather(plan)
        assert shard.load(plan) == [(0, 0, 1, position)]
        assert plan.outcome(0) == (ErrorCode.CORRUPT_MESSAGE, b"")
        assert offsets_in(plan, 1) == [0]
        shard.log[position + bit // 8] ^= 1 << bit % 8


def test_a_mangled_log_gives_a_sound_prefix_or_an_error():
    rng, shard = random.Random(1), shard_with([0] * 6, interval=3 * SIZE)
    sound, log = shard.fetch(reads_of(1)).outcome(0)[1], shard.log
    for _ in range(2000):
        shard.log, plan = mangle(rng, log), shard.plan(reads_of(1))
        shard.gather(plan)
        damage = shard.load(plan)
        error, data = plan.outcome(0)
        assert sound.startswith(data)
        assert len(data) % SIZE == 0
        assert bool(error) == bool(damage) == (not data)


def test_nothing_comes_out_of_a_plan_that_was_not_loaded():
    shard = shard_with([0])
    plan = shard.plan(reads_of(0))
    shard.gather(plan)
    with pytest.raises(IndexError):
        plan.outcome(0)
    with pytest.raises(ValueError, match="not laid out"):
        Verification(plan).finish()


@pytest.mark.parametrize("step", [1, SIZE, 3 * SIZE])
def test_verifying_in_steps_gives_what_verifying_at_once_does(step):
    shard, plans = shard_with([0, 1, 0, 3, 0, 1, 3]), []
    shard.log[HEADER_BYTES + 3 * SIZE - 1] ^= 1
    shard.log[HEADER_BYTES + 4 * SIZE - 1] ^= 1
    for _ in range(2):
        plans.append(plan := shard.plan(reads_of(0, 0, 0, 0)))
        shard.gather(plan)
    for _, position, buffer, _ in placing.lay_out(plan, 0, 0):
        buffer[:] = shard.log[position : position + len(buffer)]
    steps = Verification(plan)
    while left := steps.left_bytes:
        steps.advance(step)
        assert steps.left_bytes < left
        assert not steps.left_bytes or left - steps.left_bytes <= max(step, SIZE)
    assert steps.finish() == shard.load(plans[0]) == [(0, 3, 0, HEADER_BYTES + 3 * SIZE)]
    assert [plan.outcome(n) for n in range(4)] == [plans[0].outcome(n) for n in range(4)]
    assert (plan.size, plan.records) == (3 * SIZE, 3)
