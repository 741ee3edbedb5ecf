"""A few small requests must not make the broker hold much."""

import asyncio
import time
import zlib

import pytest

from siltmq import Broker
from siltmq._broker.messages import reading
from siltmq._rocketmq import ids
from siltmq._serving.budget import Budget
from siltmq._storage import admission
from tests.support.classic_consumers import heartbeat_body, outcome, pull, pull_fields
from tests.support.observation import eventually
from tests.support.remoting import RemotingClient, send_fields

MIB = 1 << 20
_SETTLE_S = 0.2


@pytest.fixture(scope="module")
def broker():
    with Broker(rocketmq=True) as broker:
        yield broker


@pytest.fixture
def client(broker):
    with RemotingClient(broker.rocketmq_address) as client:
        yield client


@pytest.fixture
def reads_at_once(monkeypatch):
    """Makes reads slow, and lists how many were under way as each began."""
    read, under_way, counts = reading.read_inflated, set(), []

    async def read_slowly(*arguments, **options):
        under_way.add(task := asyncio.current_task())
        counts.append(len(under_way))
        await asyncio.sleep(0.01)
        under_way.remove(task)
        return await read(*arguments, **options)

    monkeypatch.setattr(reading, "read_inflated", read_slowly)
    return counts


def test_pulls_that_wake_together_read_a_few_at_a_time(client, reads_at_once):
    client.send("woken", b"first")
    waiting = client.start_together([(11, pull_fields("woken", 1, wait_ms=20_000), b"")] * 100)
    pull(client, "woken", 1)
    client.send("woken", b"second")
    assert [outcome(client.response(each)) for each in waiting] == [(0, [b"second"], 2)] * 100
    assert max(reads_at_once) <= 32


@pytest.mark.parametrize("code", [33, 36])
def test_requests_for_stored_messages_read_a_few_at_a_time(client, reads_at_once, code):
    physical = ids.physical_offset_in(client.send("asked", b"v").fields["msgId"])
    fields = {"offset": physical, "group": "g", "delayLevel": 0}
    for each in client.start_together([(code, fields, b"")] * 60):
        assert client.response(each).code == 0
    assert max(reads_at_once) <= 20


@pytest.mark.parametrize("body_bytes", [200_000, MIB - 1000], ids=["on the loop", "on a thread"])
def test_inflated_bodies_that_wait_for_the_disk_are_bounded_and_counted(
    broker, client, monkeypatch, body_bytes
):
    before = int(client.send("inflated", b"v").fields["queueOffset"]) + 1
    produce, charge, late, budgets = admission.produce, Budget.charge, [], set()

    def stall(shard, writes, all_replicas, settled):
        loop = asyncio.get_running_loop()
        produce(shard, writes, all_replicas, lambda ok: late.append((loop, settled, ok)))

    def stored():
        return int(other.ok(30, {"topic": "inflated", "queueId": 0}).fields["offset"]) - before

    count, packed = 50 * MIB // body_bytes, zlib.compress(bytes(body_bytes))
    with RemotingClient(broker.rocketmq_address) as other:
        monkeypatch.setattr(Budget, "charge", lambda it, *a: budgets.add(it) or charge(it, *a))
        with monkeypatch.context() as patch:
            patch.setattr(admission, "produce", stall)
            sends = client.start_together([(310, send_fields("inflated", f=1), packed)] * count)
            eventually(lambda: stored() * body_bytes >= 30 * MIB)
            time.sleep(_SETTLE_S)
            assert stored() * body_bytes < 35 * MIB
            assert sum(each.used_bytes for each in budgets) >= 30 * MIB
        for loop, settled, ok in late:
            loop.call_soon_threadsafe(settled, ok)
        offsets = [int(client.response(each).fields["queueOffset"]) for each in sends]
    assert offsets == list(range(before, before + count))
    eventually(lambda: not any(each.used_bytes for each in budgets))


def test_a_producer_cannot_have_a_huge_id(client):
    assert client.call(34, body=heartbeat_body("c" * 100_000, producers=["p"])).code == 29


def test_a_long_request_is_not_given_to_the_slow_parser_of_the_json_dialect(client):
    def refusal(count):
        return client.call(46, body=b'{"n":[%b0],1:2}' % (b"0," * count)).code

    assert (refusal(10), refusal(100_000)) == (0, 29)
