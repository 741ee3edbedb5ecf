"""The rates are so low that a debt lasts for hours, until a test lifts the quota."""

import select
from datetime import timedelta

import pytest

from tests.kafka.locked import locked_broker
from tests.support.admin_requests import codes, create_topic, resource
from tests.support.batches import build_batch
from tests.support.data_requests import (
    LATEST,
    answers,
    fetch_request,
    list_offset,
    outcomes,
    produce_request,
    values,
    write,
)
from tests.support.observation import eventually
from tests.support.share_requests import by_topic, delivered
from tests.support.wire import request

AN_HOUR = timedelta(hours=1)
LARGE = build_batch([bytes(50_000)])
GROUP = 32


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    tenants = {
        "acme": {},
        "slow": {"produce_bytes_per_s": 10},
        "shy": {"fetch_bytes_per_s": 25_000},
    }
    with locked_broker(
        tmp_path_factory.mktemp("locked"), tenants, {"queued.max.request.bytes": 1 << 20}
    ) as locked:
        yield locked


@pytest.fixture
def name(request):
    """Of the test's topic, and the client id that its quota is for."""
    return "".join(filter(str.isalnum, request.node.name))


@pytest.fixture
def free(locked, name):
    client = locked.client("acme")
    client.topic_id = create_topic(client, name)
    return client


def set_quota(client, client_id, key, rate):
    entity = [{"entity_type": "client-id", "entity_name": client_id}]
    ops = [{"key": key, "value": float(rate or 0), "remove": rate is None}]
    reply = client.ask("alter_client_quotas", 1, entries=[{"entity": entity, "ops": ops}])
    assert codes(reply.entries) == ["none"]


def is_held(client, free):
    """What it has sent gets no answer, while the broker serves another many times."""
    for _ in range(20):
        free.ask("api_versions", 0)
    return not select.select([client.socket], [], [], 0)[0]


@pytest.mark.parametrize("version", [3, 12])
def test_a_producer_is_told_its_debt_and_not_read_until_that_is_gone(locked, free, name, version):
    set_quota(free, name, "producer_byte_rate", 10)
    client = locked.client("acme", client_id=name)
    reply = client.call(produce_request(LARGE, name, version=version))
    assert (outcomes(reply), reply.throttle_time > AN_HOUR) == ([0], True)
    client.send(produce_request(LARGE, name))
    assert is_held(client, free)
    assert write(free, LARGE, name) == 1

    set_quota(free, name, "producer_byte_rate", None)
    reply = client.receive()
    assert (outcomes(reply), reply.throttle_time) == ([2], timedelta(0))


def test_neither_acks_0_nor_a_new_connection_escapes(locked, free, name):
    set_quota(free, name, "producer_byte_rate", 10)
    first, second = (locked.client("acme", client_id=name) for _ in range(2))
    first.send(produce_request(LARGE, name, acks=0), expect_reply=False)
    eventually(lambda: list_offset(free, LATEST, name).offset == 1)
    first.send(produce_request(LARGE, name, acks=0), expect_reply=False)
    second.send(produce_request(LARGE, name))
    assert is_held(second, free)
    assert list_offset(free, LATEST, name).offset == 1
    set_quota(free, name, "producer_byte_rate", None)
    eventually(lambda: list_offset(free, LATEST, name).offset == 3)


def test_requests_that_wait_for_a_debt_give_up_memory_that_others_need(locked, free, name):
    set_quota(free, name, "producer_byte_rate", 10)
    write(locked.client("acme", client_id=name), LARGE, name)
    large = produce_request(build_batch([bytes(100_000)]), name)
    for _ in range(3):
        locked.client("acme", client_id=name).send(large)
    assert outcomes(free.call(produce_request(build_batch([bytes(900_000)]), name))) == [1]


@pytest.mark.parametrize("version", [4, 12])
def test_a_fetch_overdraws_by_one_batch_and_is_told_so(locked, free, name, version):
    for _ in range(3):
        write(free, LARGE, name)
    set_quota(free, name, "consumer_byte_rate", 10)
    client, second = (locked.client("acme", client_id=name) for _ in range(2))
    reply = client.call(fetch_request({0: 0}, name, version))
    assert (len(values(answers(reply)[0])), reply.throttle_time > AN_HOUR) == (1, True)
    for each in client, second:
        each.send(fetch_request({0: 1}, name))
        assert is_held(each, free)
    set_quota(free, name, "consumer_byte_rate", None)
    assert len(values(answers(client.receive())[0])) == 2


def test_a_share_fetch_is_throttled_as_a_fetch_is(locked, free, name):
    from_the_start = [{"name": "share.auto.offset.reset", "value": "earliest"}]
    changes = [resource(name, GROUP, configs=from_the_start)]
    assert codes(free.ask("incremental_alter_configs", 1, resources=changes).responses) == ["none"]
    for number in range(3):
        write(free, [bytes([number]) * 50_000], name)
    set_quota(free, name, "consumer_byte_rate", 10)
    client, me = locked.client("acme", client_id=name), {"group_id": name, "member_id": "m"}
    client.ask("share_group_heartbeat", 1, **me, subscribed_topic_names=[name])
    topics = by_topic({(free.topic_id, 0): []})
    reply = client.ask("share_fetch", 2, **me, topics=topics, max_records=10, max_wait=30_000)
    assert (len(delivered(reply)), reply.throttle_time > AN_HOUR) == (1, True)
    client.send(request("api_versions", 0))
    assert is_held(client, free)


def test_a_tenants_produce_rate_throttles_it_and_no_other(locked, free, name):
    slow = locked.client("slow")
    create_topic(slow, name)
    assert slow.call(produce_request(LARGE, name)).throttle_time > AN_HOUR
    assert not free.call(produce_request(LARGE, name)).throttle_time


def test_a_fetch_gets_what_its_tenants_rate_allows_and_goes_on_when_the_debt_is_paid(locked):
    shy = locked.client("shy")
    create_topic(shy)
    for _ in range(30):
        write(shy, [bytes(1000)])
    counts = []
    while sum(counts) < 30:
        counts.append(len(values(answers(shy.call(fetch_request({0: sum(counts)})))[0])))
    assert 20 <= counts[0] <= 25
