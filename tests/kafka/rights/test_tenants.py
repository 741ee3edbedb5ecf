"""What one request of the table can't show about tenants and rights."""

import asyncio
import json
import logging

from kio.schema.errors import ErrorCode

from siltmq._broker.access.rules import Operation, Pattern, Resource, allow
from siltmq._broker.topics.topic import TRACES_TOPIC
from siltmq._cluster.local_shards import LocalShards
from tests.kafka.locked import boss_rights
from tests.kafka.rights.clients import (
    DENIED,
    DESCRIBE,
    GROUP,
    READ,
    TOPIC,
    WRITE,
    Client,
    client_of,
)
from tests.support.access import LOCKED, add_acls, admin_of, deny
from tests.support.admin_requests import codes, new_topic
from tests.support.batches import build_batch
from tests.support.data_requests import answers, fetch_request, outcomes, values
from tests.support.group_stories import moment, story
from tests.support.traces import TRACED
from tests.support.wire import request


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
    assert scene.core.groups.offsets.fetch("@a:g").keys() == {"@a:x", "@a:z"}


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
        ("grow topic", "x", "done"),
        ("delete topic", "x", "done"),
        ("alter cluster", "kafka-cluster", "denied"),
    ]


@story(LOCKED)
async def test_changes_that_fail_are_audited_and_rehearsals_are_not(scene, caplog):
    boss = await client_of(scene, "boss", "a")
    await boss.create("x")
    again = {"name": "x", "num_partitions": 1, "replication_factor": 1}
    change = {"resource_type": 2, "resource_name": "x", "configs": [{"name": "no", "value": "1"}]}
    with caplog.at_level(logging.INFO, "siltmq.audit"):
        caplog.clear()
        for rehearses in (True, False):
            await boss.ask("create_topics", 7, topics=[again], validate_only=rehearses)
            growth = [{"name": "x", "count": 0}]
            await boss.ask("create_partitions", 3, topics=growth, validate_only=rehearses)
            await boss.ask("alter_configs", 2, resources=[change], validate_only=rehearses)
        await boss.ask("delete_topics", 6, topics=[{"name": "y"}])
        await boss.ask("delete_groups", 2, groups_names=["g"])
    events = [json.loads(each.message) for each in caplog.records if each.name == "siltmq.audit"]
    failed = [each for each in events if each["outcome"] != "allowed"]
    assert {(each["outcome"], each.get("repeats")) for each in failed} == {("failed", None)}
    assert [(each["action"], each["name"], each["error"]) for each in failed] == [
        ("create topic", "x", "TOPIC_ALREADY_EXISTS"),
        ("grow topic", "x", "INVALID_PARTITIONS"),
        ("change topic settings", "x", "INVALID_CONFIG"),
        ("delete topic", "y", "UNKNOWN_TOPIC_OR_PARTITION"),
        ("delete group", "g", "GROUP_ID_NOT_FOUND"),
    ]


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


@story(LOCKED)
async def test_naming_a_topic_twice_does_not_tell_which_name_an_id_has(scene):
    topic_id = await (await client_of(scene, "boss", "a")).create("secret")
    ann = await client_of(scene, "ann", "a", [])
    reply = await ann.ask("delete_topics", 6, topics=[{"name": "secret"}, {"topic_id": topic_id}])
    assert codes(reply.responses) == [DENIED, DENIED]
    assert [(each.name, each.topic_id) for each in reply.responses] == [
        ("secret", None),
        (None, topic_id),
    ]


@story(LOCKED)
async def test_a_failing_disk_does_not_show_its_path(scene, monkeypatch):
    async def fail(*_):
        raise OSError("/data/shard-2: Input/output error")

    boss = await client_of(scene, "boss", "a")
    monkeypatch.setattr(LocalShards, "create", fail)
    new = {"name": "x", "num_partitions": 1, "replication_factor": 1}
    new["configs"] = [{"name": "storage.layout", "value": "dedicated"}]
    (result,) = (await boss.ask("create_topics", 7, topics=[new])).topics
    assert result.error_code.name == "kafka_storage_error"
    assert result.error_message == "the broker's storage is failing or damaged; its log says where"
