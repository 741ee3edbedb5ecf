"""A tenant's limits. At one byte a second, it stays over its rate until the test lifts that."""

import zlib

import pytest

from tests.rocketmq.security.premises import OWNER, key_of, unique
from tests.support import classic_consumers as consumers
from tests.support.access import caller_of
from tests.support.observation import eventually
from tests.support.remoting import send_fields
from tests.support.rocketmq_grpc import code_of, message
from tests.support.rocketmq_records import decode_records

BUSY, FLOW_CONTROL = 2, 215


@pytest.fixture
def tenant(site):
    """It has a user of its name, and the topic `t`."""
    site.add_user(name := unique("tenant"), name)
    site.create_topic("t", name)
    return name


def stored(site, tenant):
    with site.classic(key_of(tenant)) as client:
        return [each.body for each in decode_records(consumers.pull(client, "t").body)]


def test_sends_over_the_rate_are_refused_and_one_way_ones_wait(site, tenant, topic):
    site.set_limits(tenant, produce_bytes_per_s=1)
    with (
        site.classic(key_of(tenant)) as client,
        site.classic(key_of(tenant)) as mute,
        site.classic(key_of(OWNER)) as neighbour,
        site.grpc(key_of(tenant)) as stubs,
    ):
        client.ok(106)
        client.send("t", b"first")
        mute.start_together([(310, send_fields("t"), b"%d" % n) for n in range(3)], one_way=True)
        refused = client.start_together([(310, send_fields("t"), b"refused")] * 50)
        assert code_of(stubs.call("SendMessage", messages=[message("t")])) == "TOO_MANY_REQUESTS"
        assert {client.response(each).code for each in refused} == {BUSY}
        neighbour.send(topic, b"v")
        assert stored(site, tenant) == [b"first"]
        site.set_limits(tenant, produce_bytes_per_s=None)
        mute.send("t", b"last")
        assert stored(site, tenant) == [b"first", b"0", b"1", b"2", b"last"]


def test_a_short_wait_for_the_rate_is_no_refusal(site, tenant):
    site.set_limits(tenant, produce_bytes_per_s=100_000)
    with site.classic(key_of(tenant)) as client, site.grpc(key_of(tenant)) as stubs:
        client.send("t", bytes(110_000))
        client.send("t", bytes(10_000))
        stubs.send("t")


@pytest.mark.parametrize("way", ["kernel", "python", "grpc"])
def test_a_compressed_body_counts_as_it_is_stored(site, tenant, way):
    site.set_limits(tenant, produce_bytes_per_s=1000)
    packed = zlib.compress(bytes(200_000))
    with site.classic(key_of(tenant)) as client, site.grpc(key_of(tenant)) as stubs:
        client.ok(106)
        if way == "grpc":
            stubs.send("t", packed, body_encoding="GZIP")
        else:
            client.send("t", packed, -1 if way == "python" else 0, f=1)

    async def wait_ms(core):
        return core.limits.produce_wait_ms(caller_of(core, tenant))

    assert site.run(wait_ms) > 100_000


def test_consumers_over_the_rate_wait_or_back_off_and_miss_nothing(site, tenant, monkeypatch):
    monkeypatch.setattr("siltmq._rocketmq.remoting.requests.queries._PATIENCE_S", 0.01)
    with site.classic(key_of(tenant)) as client, site.grpc(key_of(tenant)) as stubs:
        sent = [client.send("t", b"%d" % n) for n in range(3)]
        site.set_limits(tenant, fetch_bytes_per_s=1)
        assert consumers.outcome(consumers.pull(client, "t")) == (0, [b"0"], 1)
        waiting = client.start(11, consumers.pull_fields("t", 1, wait_ms=60_000))
        poll = stubs.poll("t", "g5", wait_ms=30_000)
        assert consumers.pull(client, "t", 1).code == FLOW_CONTROL
        assert consumers.pull(client, "t", 1, wait_ms=20).code == FLOW_CONTROL
        by_id = {"offset": int(sent[0].fields["msgId"][-16:], 16)}
        assert client.call(33, by_id).code == FLOW_CONTROL
        assert [code_of(each) for each in stubs.poll("t", "g5")] == ["TOO_MANY_REQUESTS"]
        site.set_limits(tenant, fetch_bytes_per_s=None)
        assert consumers.outcome(client.response(waiting)) == (0, [b"1", b"2"], 3)
        assert [each.body for each in stubs.messages_of(poll)] == [b"0", b"1", b"2"]


def test_what_was_read_ahead_counts_against_the_rate(site, tenant):
    with site.classic(key_of(tenant)) as client:
        for number in range(4):
            client.send("t", b"%d" % number)
        consumers.pull(client, "t", maxMsgNums=1)
        site.set_limits(tenant, fetch_bytes_per_s=1)
        asked = [(11, consumers.pull_fields("t", offset), b"") for offset in (1, 2)]
        first, second = map(client.response, client.start_together(asked))
        assert (consumers.outcome(first), second.code) == ((0, [b"1"], 2), FLOW_CONTROL)


def test_connections_count_against_their_tenant(site, tenant):
    site.set_limits(tenant, max_connections=2)
    key = key_of(tenant)
    with site.classic(key) as late, site.grpc(key) as late_stubs, site.classic(key) as mute:
        with site.classic(key) as first, site.grpc(key) as second:
            first.ok(106)
            second.ok("Heartbeat")
            mute.start(310, send_fields("t"), b"waits", one_way=True)
            assert late.call(106).code == BUSY
            assert code_of(late_stubs.call("Heartbeat")) == "TOO_MANY_REQUESTS"
        eventually(lambda: late.call(106).code == 0)
        assert consumers.next_message(late, "t").body == b"waits"


def test_a_topic_of_retries_is_no_way_around_a_limit(site, tenant):
    site.set_limits(tenant, max_pending_timers=1)
    later = {"TIMER_DELAY_SEC": "3600"}
    with site.classic(key_of(tenant)) as client:
        eventually(lambda: client.call(310, send_fields("t", 0, later), b"v").code == 14)
        assert client.call(310, send_fields("%RETRY%g", 0, {"DELAY": "1"}), b"v").code == 14
