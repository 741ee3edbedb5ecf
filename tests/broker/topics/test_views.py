"""Views: made, grown, changed and deleted beside their sources, with readers of their own."""

import asyncio
from functools import partial

import pytest

from siltmq._broker.groups.offsets.bookmarks import Scope
from siltmq._broker.groups.offsets.resetting import Target
from siltmq._broker.statistics import largest_lags
from siltmq._broker.topics import views
from siltmq._broker.topics.topic import Draft
from siltmq._errors import ErrorCode, RefusedError
from tests.support.batches import CONTROL, parse_batches
from tests.support.cluster.world import World
from tests.support.data_requests import answers, fetch_request
from tests.support.direct import bounds, commit_offset, committed_offset, produce
from tests.support.handlers import call
from tests.support.lookups import all_pages, found
from tests.support.simulation import SimulatedDisk, open_broker, simulated
from tests.support.transactions import OneBroker, delivered, offset_at, started
from tests.support.views import create_view, offsets_in, tagged
from tests.support.wire import request
from tests.support.work import receive, settle

LAYOUTS = pytest.mark.parametrize("layout", ["shared", "dedicated"])


async def broker_with_view(overrides=None, settings=None, disk=None):
    """Topic t has the tags a, b, a, b in its only partition, and view v shows a."""
    broker = await open_broker(disk or SimulatedDisk(), settings)
    await broker.topics.create("t", 1, None, overrides or {})
    await create_view(broker)
    for tag in "abab":
        await produce(broker, "t", [tagged(tag, tag.encode(), b"k")])
    return broker


async def refusal_of(work):
    with pytest.raises(RefusedError) as caught:
        await work
    return caught.value.code.name, str(caught.value)


@LAYOUTS
@simulated
async def test_views_have_grown_with_their_source_whenever_the_broker_died(layout):
    disk, crashes = SimulatedDisk(), []
    broker = await broker_with_view({"storage.layout": layout}, disk=disk)
    await create_view(broker, "a-view", wanted="b")
    disk.before_step = lambda *_: crashes.append(disk.after_power_cut())
    await broker.topics.grow("t", 3)
    disk.before_step = lambda *_: None
    await broker.close()

    counts = set()
    for each in (*crashes[:: len(crashes) // 8 + 1], disk):
        broker = await open_broker(each)
        late = await create_view(broker, "late")
        counts.add(last := late.partition_count - 1)
        assert {tuple(topic.shard_ids()) for topic in broker.topics} == {tuple(late.shard_ids())}
        first = await produce(broker, "t", [tagged("b"), tagged("a")], last)
        assert await offsets_in(broker, "a-view", last, offset=first) == [first]
        for name in ("v", "late"):
            assert await offsets_in(broker, name, last, offset=first) == [first + 1]
    assert counts == {0, 2}


@simulated
async def test_a_view_that_is_made_or_changed_while_its_source_grows_grows_too():
    broker = await broker_with_view()
    await create_view(broker, "w")
    await asyncio.gather(
        broker.topics.grow("t", 2),
        broker.topics.configure("v", lambda old: {**old, "view.filter": "b"}),
        broker.topics.grow("t", 5),
        broker.topics.delete("w"),
        create_view(broker, "x"),
    )
    assert {topic.name: topic.partition_count for topic in broker.topics} == dict.fromkeys("tvx", 5)
    assert await offsets_in(broker, "v") == [1, 3]


@simulated
async def test_a_changed_filter_counts_at_once_and_groups_stay_where_they_are():
    broker = await broker_with_view()
    await commit_offset(broker, "g", "v", 3)
    await broker.topics.configure("v", lambda old: {"view.filter": "TAGS <> 'a'"})
    assert await offsets_in(broker, "v") == [1, 3]
    await broker.topics.configure("t", lambda old: {"retention.ms": "1d"})
    await broker.topics.configure("v", lambda old: {})
    assert await offsets_in(broker, "v") == [0, 1, 2, 3]
    assert [committed_offset(broker, "g", name) for name in "vt"] == [3, -1]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"view.source": "absent"}, "topic absent does not exist"),
        ({"view.source": "new"}, "topic new does not exist"),
        ({"view.source": "v"}, "v is a view itself; name its source t"),
        ({"view.filter": "a"}, "view.filter needs view.source"),
        ({"view.source": "t", "view.filter": "n >"}, "view.filter: bad filter at position 4"),
        ({"view.source": "t", "view.filter": "a" * 4097}, "at most 4096 characters"),
        ({"view.source": "t", "retention.ms": "1"}, "set retention.ms on its source"),
    ],
)
@simulated
async def test_a_view_that_makes_no_sense_is_refused(overrides, reason):
    broker = await broker_with_view()
    code, message = await refusal_of(broker.topics.create("new", None, None, overrides))
    assert (code, broker.topics.get("new")) == ("INVALID_CONFIG", None)
    assert reason in message


@simulated
async def test_only_a_views_filter_can_change():
    topics = (await broker_with_view()).topics
    for name, change, reason in [
        ("t", {"view.source": "t"}, "fixed when"),
        ("t", {"view.filter": "a"}, "needs view.source"),
        ("v", {"view.source": "other"}, "fixed when"),
        ("v", {"view.source": ""}, "fixed when"),
        ("v", {"view.filter": "'"}, "position 1"),
        ("v", {"cleanup.policy": "compact"}, "on its source"),
    ]:
        configuring = topics.configure(name, lambda old, change=change: {**old, **change})
        assert reason in (await refusal_of(configuring))[1]
    assert await refusal_of(topics.grow("v", 2)) == (
        "INVALID_PARTITIONS",
        "v is a read-only view; do that to its source t",
    )


@simulated
async def test_views_count_against_the_limits(monkeypatch):
    monkeypatch.setattr(views, "MAX_VIEWS", 2)
    broker = await broker_with_view(settings={"max.partitions": 8})
    drafts = [Draft(name, overrides={"view.source": "t"}) for name in "wx"]
    assert "at most 2 views" in str((await broker.topics.create_many(drafts))[1])
    assert "max.partitions" in (await refusal_of(broker.topics.grow("t", 3)))[1]
    await broker.topics.grow("t", 2)


@LAYOUTS
@simulated
async def test_a_source_goes_only_with_its_views_and_a_view_takes_nothing_with_it(layout):
    broker = await broker_with_view({"storage.layout": layout})
    await commit_offset(broker, "g", "v", 3)
    refusal = await refusal_of(broker.topics.delete("t"))
    assert refusal == ("POLICY_VIOLATION", "delete the views of t first: v")
    await broker.topics.delete("v")
    await create_view(broker)
    assert (await offsets_in(broker, "v"), committed_offset(broker, "g", "v")) == ([0, 2], -1)

    deleted = await broker.topics.delete_many([("t", None), ("v", None)])
    assert [topic.name for topic in deleted] == ["t", "v"]
    assert (len(broker.topics), broker.catalog.views, broker.catalog.deleted) == (0, {}, {})
    drafts = [Draft("v", 1, 1, {"view.source": "t"}), Draft("t", 2)]
    made = await broker.topics.create_many(drafts)
    assert [(topic.name, topic.partition_count) for topic in made] == [("v", 2), ("t", 2)]


@simulated
async def test_nothing_is_written_or_trimmed_through_a_view():
    broker = await broker_with_view()
    assert (await refusal_of(produce(broker, "v", [b"x"])))[0] == "INVALID_TOPIC_EXCEPTION"
    topics = [{"name": "v", "partitions": [{"partition_index": 0, "offset": 2}]}]
    reply = await call(broker, request("delete_records", 2, topics=topics, timeout=1000))
    assert reply.topics[0].partitions[0].error_code == ErrorCode.POLICY_VIOLATION
    producer = await started(OneBroker(broker), bumps=False)
    await producer.add("v")
    assert await producer.produce("v", [b"x"]) == "invalid_topic_exception"
    await producer.abort()
    await asyncio.sleep(1)
    assert (await producer.describe()).transaction_state == "CompleteAbort"
    assert (bounds(broker, "t"), len(broker.shards.by_id[2].ledger)) == ((0, 4), 1)


@simulated
async def test_a_view_is_described_with_its_sources_offsets_and_settings():
    broker = await broker_with_view({"retention.ms": "5000"})
    assert [await offset_at(OneBroker(broker), "v", time) for time in (-2, -1, 0)] == [0, 4, 0]
    resources = [{"resource_type": 2, "resource_name": "v", "configuration_keys": None}]
    reply = await call(broker, request("describe_configs", 4, resources=resources))
    configs = reply.results[0].configs
    own = {each.name: each.value for each in configs if each.config_source == 1}
    assert own == {"view.source": "t", "view.filter": "a"}
    assert [each.value for each in configs if each.name == "retention.ms"] == ["5000"]


@pytest.mark.parametrize(("version", "flags", "count"), [(10, 0, 0), (11, CONTROL, 1)])
@simulated
async def test_only_a_newer_client_is_moved_on_by_a_marker(version, flags, count):
    broker = await broker_with_view()
    reply = await call(broker, fetch_request({0: 3}, "v", version))
    (batch,) = parse_batches(answers(reply)[0].records)
    assert (batch.last_offset, batch.flags, len(batch.records)) == (3, flags, count)
    assert (batch.producer_id, batch.leader_epoch) == (-1, broker.shards.by_id[2].ledger.epoch)


@simulated
async def test_one_fetch_waits_for_a_source_and_its_views_together():
    broker = await broker_with_view()
    await create_view(broker, "w", wanted="b")
    partitions = [{"partition": 0, "fetch_offset": 4, "partition_max_bytes": 1000}]
    topics = [{"topic_id": topic.id, "partitions": partitions} for topic in broker.topics]
    message = request("fetch", 16, topics=topics, min_bytes=1, max_wait=60_000)
    waiting = asyncio.create_task(call(broker, message))
    await asyncio.sleep(1)
    await produce(broker, "t", [tagged("a"), tagged("b")])
    shown = [delivered(topic.partitions[0])[0] for topic in (await waiting).responses]
    assert [[each.offset for each in records] for records in shown] == [[4, 5], [4], [5]]


@simulated
async def test_a_work_queue_on_a_view_gets_its_matches_and_skips_the_rest_unread():
    disk = SimulatedDisk()
    broker = await broker_with_view(disk=disk)
    for tag in "b" * 50 + "a":
        await produce(broker, "t", [tagged(tag, bytes(20_000))])
    for group, topic, matching in [("g", "v", None), ("h", "t", "a")]:
        disk.reads.clear()
        received = await receive(broker, 9, topic, group, start="earliest", matching=matching)
        assert [each.offset for each in received] == [0, 2, 54]
        assert sum(size for _, _, size in disk.reads) < 200_000
        await settle(broker, received, group=group)
    await produce(broker, "t", [tagged("b")])
    (bookmark,) = (await broker.bookmarks.of("g", Scope("v"))).bookmarks
    assert (bookmark.offset, bookmark.end_offset) == (55, 56)
    await broker.resetter.reset("g", Scope("v"), Target("offset", 1))
    assert [each.offset for each in await receive(broker, 9, "v")] == [2, 54]


@simulated
async def test_a_look_up_finds_only_what_the_view_shows():
    broker = await broker_with_view()
    await produce(broker, "t", [tagged(tag, tag.encode(), b"k") for tag in "bab"], codec="lz4")
    assert await found(broker, "v", b"k") == await found(broker, "v") == [b"a"] * 3
    assert len(await all_pages(broker, "v", b"k", limit=1)) == 3


@pytest.mark.parametrize("mode", ["sync", "async"])
@simulated
async def test_a_views_groups_keep_their_offsets_and_lag_through_a_crash(mode):
    disk = SimulatedDisk()
    broker = await broker_with_view({"flush.mode": mode}, disk=disk)
    await broker.topics.grow("t", 2)
    await produce(broker, "t", [tagged("a")] * 10, 1)
    for group, topic, offset, partition in [("g", "v", 1, 0), ("g", "v", 5, 1), ("g", "t", 2, 0)]:
        await commit_offset(broker, group, topic, offset, partition)
    await asyncio.sleep(2)
    broker = await open_broker(disk.after_power_cut())
    assert await largest_lags(broker, 10) == {("g", "v"): 8, ("g", "t"): 2}


@simulated
async def test_a_views_groups_hold_their_sources_messages():
    settings = {"log.retention.check.interval.ms": "1s"}
    broker = await broker_with_view({"retention.consumed": "delete"}, settings)
    await create_view(broker, "unread")
    starts = []
    for commits in [{"t": 3, "v": 1}, {"v": 4}, {"t": 4}]:
        for topic, offset in sorted(commits.items(), key=lambda each: each[1]):
            await commit_offset(broker, "g", topic, offset)
        await asyncio.sleep(5)
        starts.append(bounds(broker, "t")[0])
    assert starts == [1, 3, 4]


@LAYOUTS
@simulated
async def test_a_view_follows_its_source_through_a_cluster(layout):
    world = World()
    world.racks = {node: f"rack-{node}" for node in (1, 2, 3)}
    await world.start(1, 2, 3)
    await world.create("t", 1, settings={"storage.layout": layout})
    await world.on(2, create_view)
    await world.on(3, lambda broker: broker.topics.grow("t", 2), 60)
    await world.settled()
    await world.produce("t", [tagged(tag, key=b"k") for tag in "abab"], 1)
    await world.on_coordinator(lambda broker: commit_offset(broker, "g", "v", 1, 1))
    await asyncio.sleep(1)
    for node in world.followers_of("t", 1):
        message = fetch_request({1: 0}, "v", rack_id=world.racks[node])
        records, _ = delivered(answers(await world.on(node, partial(call, message=message)))[1])
        assert [record.offset for record in records] == [0, 2]

    def read_view():
        return world.on_leader("v", 1, lambda broker: offsets_in(broker, "v", 1))

    world.kill(world.leader_of("t", 1))
    await world.produce("t", [tagged("a")], 1)
    assert await world.retrying(read_view) == [0, 2, 4]
    await asyncio.sleep(20)
    assert await world.on_coordinator(lambda broker: largest_lags(broker, 9)) == {("g", "v"): 4}
    node = min(world.brokers)
    refusal = await refusal_of(world.on(node, lambda broker: broker.topics.delete("t")))
    assert refusal[0] == "POLICY_VIOLATION"
    await world.on(node, lambda broker: broker.topics.delete("v"), 60)
    await world.on(node, create_view, 60)
    await asyncio.sleep(1)
    assert await world.retrying(read_view) == [0, 2, 4]
