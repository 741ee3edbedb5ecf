import struct

import pytest

from tests.support import direct
from tests.support.consumer_stories import client_of
from tests.support.data_requests import fetch_request
from tests.support.group_stories import story
from tests.support.handlers import call, connect
from tests.support.traces import TRACED, journey_of, told
from tests.support.views import create_view, tagged
from tests.support.wire import request

HERE = {"client_id": "test", "client_host": "client"}


def assignment(topic, *partitions):
    head = struct.pack(">hih", 0, 1, len(topic)) + topic.encode()
    return head + struct.pack(f">i{len(partitions)}ii", len(partitions), *partitions, -1)


async def join_classic(broker, group_id, given):
    fields = {"group_id": group_id, "session_timeout": 60_000, "rebalance_timeout": 60_000}
    protocols = [{"name": "range", "metadata": b""}]
    joined = await call(
        broker, request("join_group", 3, protocol_type="consumer", protocols=protocols, **fields)
    )
    me = {"member_id": joined.member_id}
    shares = [me | {"assignment": given}]
    fields = {"group_id": group_id, "generation_id": joined.generation_id, "assignments": shares}
    assert not (await call(broker, request("sync_group", 2, **me, **fields))).error_code


async def fetched(broker):
    await broker.topics.configure("orders", lambda old: TRACED)
    offset = await direct.produce(broker, "orders", [b"v"])
    await call(broker, fetch_request({0: offset}))
    return (await journey_of(broker, f"0-{offset}")).happenings[-1].detail


@pytest.mark.parametrize(
    ("given", "group"),
    [
        (assignment("orders", 3, 0), "billing"),
        (assignment("orders", 1), ""),
        (assignment("others", 0), ""),
        (assignment("orders", 0)[:-6], ""),
        (b"\0\0\x7f\xff\xff\xff", ""),
    ],
)
@story()
async def test_a_fetch_is_of_the_classic_group_that_gave_its_client_the_partition(
    scene, given, group
):
    await join_classic(scene.core, "billing", given)
    detail = await fetched(scene.core)
    assert (detail.step, detail.group, detail.client) == ("delivered", group, "test")


@pytest.mark.parametrize(
    ("who", "group"),
    [(HERE, "billing"), (HERE | {"client_id": "x"}, ""), (HERE | {"client_host": "x"}, "")],
)
@story()
async def test_under_the_consumer_protocol_too_the_client_and_its_host_must_match(
    scene, who, group
):
    member = client_of(scene, "ann")
    answer = await member.send(topic_names=("orders",), rebalance_timeout_ms=9, owned=(), **who)
    assert answer.assigned
    assert (await fetched(scene.core)).group == group


@story()
async def test_a_client_that_several_groups_know_is_put_down_to_none(scene):
    for group_id in ("billing", "audit"):
        await join_classic(scene.core, group_id, assignment("orders", 0))
    detail = await fetched(scene.core)
    assert (detail.group, detail.reason.split(": ")[1]) == ("", "audit, billing")


@story()
async def test_a_new_connection_is_not_taken_for_an_earlier_one(scene):
    assert (await fetched(scene.core)).group == ""
    await join_classic(scene.core, "billing", assignment("orders", 0))
    assert (await fetched(scene.core)).group == "billing"


@story()
async def test_the_topic_of_traces_is_listed_as_internal(scene):
    await fetched(scene.core)
    for asked in (request("metadata", 12, topics=None), request("describe_topic_partitions", 0)):
        topics = (await call(scene.core, asked)).topics
        assert {t.name: t.is_internal for t in topics} == {"__silt_traces": True, "orders": False}


@story()
async def test_a_views_readers_get_and_acknowledge_only_what_matched_at_the_time(scene):
    broker, connection = scene.core, connect(scene.core)
    await broker.topics.configure("orders", lambda old: TRACED)
    await create_view(broker, "some", "orders", "paid")
    await join_classic(broker, "billing", assignment("some", 0))
    await direct.produce(broker, "orders", [tagged(tag, key=b"k") for tag in ("paid", "new", None)])
    await call(broker, fetch_request({0: 0}, "some"), connection)
    await direct.commit_offset(broker, "audit", "some", 3)
    await broker.topics.configure("some", lambda old: {"view.filter": "new"})
    await call(broker, fetch_request({0: 0}, "some"), connection)
    assert [(await told(broker, f"0-{offset}"))[1:] for offset in range(3)] == [
        ["delivered billing", "acknowledged audit"],
        ["delivered billing"],
        [],
    ]
    journey = await journey_of(broker, b"k", "some")
    assert (journey.start, journey.happenings[-1].detail.view) == (("orders", "0-1"), "some")
