from dataclasses import replace

import pytest

from bench.brokers import Siltmq, launched
from bench.plan import Plan
from bench.raw.stream import Shape
from bench.trials import scale

SHAPE = Shape("scale", partitions=20, message_bytes=100, batch_messages=2, request_batches=2)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    plan = Plan(tmp_path_factory.mktemp("scale"))
    with launched(Siltmq({"flush.mode": "async"}), plan) as broker:
        yield broker


@pytest.mark.parametrize(
    ("scene", "size", "messages"),
    [
        (scale.data_behind, 4000, 40),
        (scale.active_queues, 2, 40),
        (scale.connections, 2, 40),
        (scale.groups, 2, 800),
    ],
)
def test_a_step_is_as_large_at_ten_times_the_size(broker, monkeypatch, scene, size, messages):
    monkeypatch.setattr(scale, "_STEP_REQUESTS", 20)
    monkeypatch.setattr(scale, "_HEARTBEAT_SECONDS", 0)
    for its_size in (size, 10 * size):
        shape = replace(SHAPE, name=f"{scene.__name__}-{its_size}")
        with scene(broker, shape, its_size) as step:
            assert step() == messages
