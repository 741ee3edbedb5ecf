"""What one request of the table can't show: sessions, lists, and rights that change meanwhile."""

import asyncio
import json
import logging

import pytest
from kio.schema.errors import ErrorCode

from siltmq.broker.access.rules import Operation, Pattern, Resource, allow
from siltmq.broker.topic import TRACES_TOPIC
from siltmq.kafka import fetch_sessions
from siltmq.kafka.share import sessions as share_sessions
from tests.kafka.locked import boss_rights
from tests.support import handlers
from tests.support.access import LOCKED, add_acls, admin_of, deny, make_user
from tests.support.admin_requests import codes, new_topic
from tests.support.batches import build_batch
from tests.support.data_requests import answers, fetch_request, outcomes, produce_request, values
from tests.support.group_stories import moment, story
from tests.support.share_requests import ACCEPT, by_topic, delivered, partitions_in, sessions_of
from tests.support.traces import TRACED
from tests.support.wire import request

READ, WRITE, DESCRIBE = Operation.READ, Operation.WRITE, Operation.DESCRIBE
TOPIC, GROUP = Resource.TOPIC, Resource.GROUP
DENIED = "topic_authorization_failed"


class Client:
    def __init__(self, core, caller, fetches=None):
        self._core = core
        self.context = handlers.connect(core, sessions_of(core), caller=caller)
        self.context.fetch_sessions = fetches or self.context.fetch_sessions

    def call(self, message):
        return handlers.call(self._core, message, self.context)

    def ask(self, api, version, **fields):
        return self.call(request(api, version, **fields))

    async def create(self, *names, settings=None):
        topics = [new_topic(name, settings=settings) for name in names]
        reply = await self.ask("create_topics", 7, topics=topics)
        assert set(codes(reply.topics)) == {"none"}
        return reply.topics[0].topic_id

    async def write(self, value, topic="orders", **producer):
        return outcomes(await self.call(produce_request(build_batch([value], **producer), topic)))[
            0
        ]

    async def listed(self):
        return [each.name for each in (await self.ask("metadata", 12, topics=None)).topics]

    def share(self, topic_id, member="m", epoch=0, acknowledged=(), **fields):
        topics = by_topic({(topic_id, 0): acknowledged})
        seat = {"group_id": "billing", "member_id": member, "share_session_epoch": epoch}
        limits = {"max_records": 9, "batch_size": 9, "max_bytes": 1 << 20}
        return self.ask("share_fetch", 2, **seat, **limits, topics=topics, **fields)

    async def start_sharing(self):
        """The id of a new topic, which the group reads from its start."""
        topic_id = await self.create("orders")
        topics = [{"topic_name": "orders", "partitions": [{"partition_index": 0}]}]
        await self.ask("alter_share_group_offsets", 0, group_id="billing", topics=topics)
        return topic_id


async def client_of(scene, user, tenant, acls=None, fetches=None):
    return Client(scene.core, await make_user(scene.core, user, tenant, acls), fetches)


@story(LOCKED)
async def test_tenants_have_the_same_names_for_different_things(scene):
    tenants = "default", "a", "a-b", "b"
    clients = [await client_of(scene, f"user-{each}", each) for each in tenants]
    for client, tenant in zip(clients, tenants, strict=True):
        await client.create("0", "Z", f"only-{tenant}")
        assert await client.write(tenant.encode(), "Z") == 0
        for group_id, offset in ("", 1), ("@a:g", 2), ("g", 3):
            topics = [{"name": "Z", "partitions": [{"committed_offset": offset}]}]
            await client.ask("offset_commit", 9, group_id=group_id, topics=topics)
    for client, tenant in zip(clients, tenants, strict=True):
        others = ["orders"] if tenant == "default" else []
        assert await client.listed() == ["0", "Z", f"only-{tenant}", *others]
        reply = await client.call(fetch_request({0: 0}, "Z"))
        assert (reply.responses[0].topic, values(answers(reply)[0])) == ("Z", [tenant.encode()])
        groups = (await client.ask("list_groups", 5)).groups
        assert sorted(each.group_id for each in groups) == ["", "@a:g", "g"]
        (found,) = (await client.ask("offset_fetch", 7, group_id="@a:g", topics=None)).topics
        assert (found.name, found.partitions[0].committed_offset) == ("Z", 2)


@story(LOCKED)
async def test_pages_of_topics_skip_what_is_not_seen_and_end_with_the_tenant(scene):
    await (await client_of(scene, "bob", "b")).create("pay-0")
    await (await client_of(scene, "boss", "a")).create("hidden", "pay-1", "pay-2", "secret")
    ann = await client_of(scene, "ann", "a", [allow("ann", READ, TOPIC, "pay", Pattern.PREFIXED)])
    first = await ann.ask("describe_topic_partitions", 0, response_partition_limit=1)
    assert ([each.name for each in first.topics], first.next_cursor.topic_name) == (
        ["pay-1"],
        "pay-2",
    )
    cursor = {"topic_name": "pay-2", "partition_index": 0}
    last = await ann.ask("describe_topic_partitions", 0, response_partition_limit=1, cursor=cursor)
    assert ([each.name for each in last.topics], last.next_cursor) == (["pay-2"], None)


@story(LOCKED)
async def test_a_request_is_refused_only_for_the_topics_that_are_denied(scene):
    await (await client_of(scene, "boss", "a")).create("x", "y", "z")
    acls = [allow("ann", Operation.ALL, kind) for kind in (TOPIC, GROUP)]
    ann = await client_of(scene, "ann", "a", [*acls, deny("ann", Operation.ALL, TOPIC, "y")])
    data = [{"index": 0, "records": build_batch([b"v"])}]
    topics = [{"name": name, "partition_data": data} for name in "xyz"]
    assert outcomes(await ann.ask("produce", 11, acks=-1, topic_data=topics)) == [0, DENIED, 0]
    topics = [{"name": name, "partitions": [{"committed_offset": 1}]} for name in "xyz"]
    reply = await ann.ask("offset_commit", 9, group_id="g", topics=topics)
    found = [(each.name, *codes(each.partitions)) for each in reply.topics]
    assert found == [("x", "none"), ("y", DENIED), ("z", "none")]
    assert scene.core.groups.fetch("@a:g").keys() == {"@a:x", "@a:z"}


@story(LOCKED)
async def test_authorized_operations_are_those_that_the_rules_give(scene):
    await (await client_of(scene, "boss", "a")).create("x", "y")
    acls = [allow("ann", READ, TOPIC, "x"), allow("ann", WRITE, TOPIC, "y")]
    acls += allow("ann", READ, GROUP), allow("ann", Operation.CREATE, Resource.CLUSTER)
    ann = await client_of(scene, "ann", "a", acls)
    reading, writing = (1 << each | 1 << DESCRIBE for each in (READ, WRITE))
    asked = {"include_cluster_authorized_operations": True}
    listed = await ann.ask(
        "metadata", 10, topics=None, include_topic_authorized_operations=True, **asked
    )
    for reply in listed, await ann.ask("describe_topic_partitions", 0):
        assert [each.topic_authorized_operations for each in reply.topics] == [reading, writing]
    assert listed.cluster_authorized_operations == 0
    await add_acls(scene.core, "a", allow("ann", DESCRIBE, Resource.CLUSTER))
    cluster = await ann.ask("describe_cluster", 2, **asked)
    assert cluster.cluster_authorized_operations == 1 << Operation.CREATE | 1 << DESCRIBE
    groups = await ann.ask("describe_groups", 5, groups=["g"], include_authorized_operations=True)
    assert groups.groups[0].authorized_operations == reading
    (made,) = (await ann.ask("create_topics", 7, topics=[new_topic("z")])).topics
    assert (made.error_code, ErrorCode(made.topic_config_error_code).name, made.configs) == (
        0,
        DENIED,
        None,
    )


@story(LOCKED)
async def test_a_tenant_is_told_neither_how_full_the_disks_are_nor_of_views_it_may_not_see(scene):
    boss = await client_of(scene, "boss", "a", boss_rights("boss"))
    (directory,) = (await boss.ask("describe_log_dirs", 4, topics=None)).results
    assert (directory.total_bytes, directory.usable_bytes) == (-1, -1)
    await boss.create("orders")
    await boss.create("secret", settings={"view.source": "orders"})
    ann = await client_of(scene, "ann", "a", [allow("ann", Operation.DELETE, TOPIC, "orders")])
    for client, message in (
        (ann, "the topic's views first"),
        (boss, "views of orders first: secret"),
    ):
        (result,) = (await client.ask("delete_topics", 6, topics=[{"name": "orders"}])).responses
        assert result.error_message.endswith(message)


@story(LOCKED)
async def test_a_tenants_messages_are_traced_but_only_an_administrator_reads_the_traces(scene):
    ann = await client_of(scene, "ann", "a")
    await ann.create("orders", settings=TRACED)
    await ann.write(b"v")
    await asyncio.sleep(5)
    traces = scene.core.topics.require(TRACES_TOPIC)
    by_id = [{"topic_id": traces.id, "partitions": [{"partition": 0}]}]
    dan = await client_of(scene, "dan", "default", boss_rights("dan"))
    for message in fetch_request({0: 0}, TRACES_TOPIC), request("fetch", 17, topics=by_id):
        assert codes(answers(await dan.call(message)).values()) == [DENIED]
        assert values(answers(await Client(scene.core, admin_of(scene.core)).call(message))[0])
    assert await dan.listed() == ["orders"]
    assert codes((await dan.ask("delete_topics", 5, topic_names=[TRACES_TOPIC])).responses) == [
        DENIED
    ]


@story(LOCKED)
async def test_a_refusal_of_the_same_producer_id_in_another_tenant_holds_nobody_up(scene):
    ann, eve = await client_of(scene, "ann", "a"), await client_of(scene, "eve", "e")
    await ann.create("orders")
    producer = {"producer_id": 7, "producer_epoch": 0}
    assert await eve.write(b"x", base_sequence=0, **producer) == "unknown_topic_or_partition"
    assert await ann.write(b"v", base_sequence=5, **producer) == 0


@story(LOCKED)
async def test_creating_and_deleting_topics_and_denials_are_audited(scene, caplog):
    ann = await client_of(scene, "ann", "a")
    with caplog.at_level(logging.INFO, "siltmq.audit"):
        caplog.clear()
        await ann.create("x")
        await ann.ask("metadata", 12, topics=[{"name": "y"}])
        await ann.ask("create_partitions", 3, topics=[{"name": "x", "count": 2}])
        await ann.ask("delete_topics", 6, topics=[{"name": "x"}])
        await ann.ask("update_features", 2)
    events = [json.loads(each.message) for each in caplog.records if each.name == "siltmq.audit"]
    assert [(each["action"], each["name"], each["outcome"]) for each in events] == [
        ("create topic", "x", "done"),
        ("create topic", "y", "done"),
        ("alter topic", "x", "allowed"),
        ("delete topic", "x", "done"),
        ("alter cluster", "kafka-cluster", "denied"),
    ]


def fetch_table(scene, slots):
    return fetch_sessions.FetchSessions(slots, scene.core.rng)


async def open_session(client):
    return (await client.call(fetch_request({0: 0}, session_epoch=0))).session_id


def resume(client, session_id, epoch=1, **fields):
    return client.call(fetch_request({}, session_id=session_id, session_epoch=epoch, **fields))


@story(LOCKED)
async def test_a_fetch_session_is_neither_used_nor_ended_by_another_user(scene):
    table = fetch_table(scene, 9)
    ann, bob = [await client_of(scene, user, "a", fetches=table) for user in ("ann", "bob")]
    session_id = await open_session(ann)
    assert (await resume(bob, session_id)).error_code.name == "fetch_session_id_not_found"
    await resume(bob, session_id, epoch=-1)
    assert (await resume(ann, session_id)).session_id == session_id


@pytest.mark.parametrize("is_memory_short", [False, True])
@story(LOCKED)
async def test_a_tenant_that_has_all_fetch_sessions_gives_up_half(
    scene, monkeypatch, is_memory_short
):
    table = fetch_table(scene, 99 if is_memory_short else 4)
    ann, eve = [await client_of(scene, user, user, fetches=table) for user in ("ann", "eve")]
    assert all([await open_session(eve) for _ in range(4)])
    if is_memory_short:
        monkeypatch.setattr(fetch_sessions, "_MAX_MEMORY_BYTES", table._memory.total)
    *kept, refused = [await open_session(ann) for _ in range(3)]
    assert (refused, await open_session(eve)) == (0, 0)
    assert [(await resume(ann, each)).error_code for each in kept] == [0, 0]


@story(LOCKED)
async def test_a_waiting_fetch_gets_nothing_once_its_right_is_gone(scene):
    ann = await client_of(scene, "ann", "a", fetches=fetch_table(scene, 1))
    await ann.create("orders")
    session_id = await open_session(ann)
    waiting = asyncio.create_task(resume(ann, session_id, min_bytes=1, max_wait=60_000))
    await moment()
    await add_acls(scene.core, "a", deny("ann", READ, TOPIC, "orders"))
    assert await ann.write(b"v") == 0
    for reply in await waiting, await resume(ann, session_id, 2):
        assert (answers(reply)[0].error_code.name, answers(reply)[0].records) == (DENIED, b"")


@pytest.mark.parametrize("kind", [TOPIC, GROUP])
@story(LOCKED)
async def test_a_waiting_share_fetch_gets_nothing_once_its_right_is_gone(scene, kind):
    ann = await client_of(scene, "ann", "a")
    topic_id = await ann.start_sharing()
    waiting = asyncio.create_task(ann.share(topic_id, max_wait=60_000))
    await moment()
    await add_acls(scene.core, "a", deny("ann", READ, kind))
    assert await ann.write(b"v") == 0
    assert delivered(await waiting) == {}
    reply = await ann.share(topic_id, epoch=1)
    code = reply.error_code or partitions_in(reply)[0].error_code
    assert code.name == f"{kind.name.lower()}_authorization_failed"


@story(LOCKED)
async def test_a_members_id_gives_another_user_neither_its_session_nor_its_leases(scene):
    ann, bob = [await client_of(scene, user, "a") for user in ("ann", "bob")]
    topic_id, accepted = await ann.start_sharing(), [(0, 0, ACCEPT)]
    await ann.write(b"v")
    assert delivered(await ann.share(topic_id)) == {b"v": 1}
    assert (await bob.share(topic_id, epoch=1)).error_code.name == "share_session_not_found"
    assert delivered(await bob.share(topic_id)) == {}
    for client, outcome in (bob, "invalid_record_state"), (ann, "none"):
        (answer,) = partitions_in(await client.share(topic_id, epoch=1, acknowledged=accepted))
        assert ErrorCode(answer.acknowledge_error_code).name == outcome


@pytest.mark.parametrize("max_partitions", [99, 2])
@story(LOCKED | {"group.share.max.share.sessions": 4})
async def test_a_tenant_that_has_all_share_sessions_gives_up_half(
    scene, monkeypatch, max_partitions
):
    monkeypatch.setattr(share_sessions, "MAX_PARTITIONS", max_partitions)
    ann, eve = [await client_of(scene, user, user) for user in ("ann", "eve")]
    ids = {client: await client.start_sharing() for client in (ann, eve)}
    room = min(4, max_partitions)

    async def opened(client, members):
        return sum([not (await client.share(ids[client], each)).error_code for each in members])

    assert await opened(eve, "abcde") == room
    assert await opened(ann, "abcde") == room // 2
    assert await opened(eve, "xyz") == 0
    assert (await ann.share(ids[ann], "a", epoch=1)).error_code == 0


@story(LOCKED)
async def test_a_pattern_gives_a_member_only_its_tenants_topics_that_it_may_describe(scene):
    boss = await client_of(scene, "boss", "a")
    seen = await boss.create("orders", "secret")
    acls = [allow("ann", READ, GROUP), allow("ann", READ, TOPIC, "orders")]
    ann = await client_of(scene, "ann", "a", acls)
    fields = {"group_id": "g", "member_id": "m", "rebalance_timeout": 9000, "topic_partitions": []}
    reply = await ann.ask("consumer_group_heartbeat", 1, subscribed_topic_regex=".*", **fields)
    await moment()
    fields |= {"member_epoch": reply.member_epoch, "subscribed_topic_regex": ".*"}
    reply = await ann.ask("consumer_group_heartbeat", 1, **fields)
    assert [each.topic_id for each in reply.assignment.topic_partitions] == [seen]
