"""A small data directory with every kind of file and record, as a real broker writes it."""

import asyncio
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.support import access, backups, direct, handlers, holding, transactions, work
from tests.support.batches import Record
from tests.support.group_requests import join_fields, subscription
from tests.support.simulation import SimulatedDisk, open_broker, simulate, virtual_clock
from tests.support.wire import request

SETTINGS = backups.QUICK | access.QUICK | {"group.initial.rebalance.delay.ms": 0, "cache.bytes": 0}
TOPICS = {
    "t": holding.DELAYS | {"index.keys": "true"},
    "kept": {"cleanup.policy": "compact"},
    "view": {"view.source": "t", "view.filter": "a || b"},
}
CATALOG, COORDINATOR, SHARD = (Path("/data", n) for n in ("catalog", "coordinator", "shard-2"))


class Specimen(NamedTuple):
    files: dict[Path, bytes]
    """After a kill, so each shard has a snapshot and a tail."""
    history: dict[Path, bytes]
    """The same from a broker that has kept its whole log."""
    backup: bytes


@cache
def specimen():
    files, backup = simulate(_story(SETTINGS))
    history, _ = simulate(_story(SETTINGS | {"settle.after.ms": "1w", "log.segment.bytes": 4096}))
    return Specimen(files, history, backup)


def disk_with(files):
    disk = SimulatedDisk()
    for directory in dict.fromkeys(path.parent for path in files):
        disk.make_directory(directory)
    for path, content in files.items():
        disk.tamper(path, content)
    return disk


def named(files, pattern):
    return {path: content for path, content in files.items() if content and path.match(pattern)}


async def _story(settings):
    disk = SimulatedDisk()
    broker = await open_broker(disk, settings)
    for name, overrides in TOPICS.items():
        await broker.topics.create(name, 2 if name != "view" else -1, None, overrides)
    await _messages(broker, 6)
    await _held_and_leased(broker)
    await _groups(broker)
    await asyncio.sleep(3)
    await broker.close()
    broker = await open_broker(disk, settings)
    await _administration(broker)
    await _messages(broker, 1)
    await asyncio.sleep(0.6)
    return disk.files(), await backups.take(broker)


async def _messages(broker, rounds):
    for number in range(rounds):
        for topic in "t", "kept":
            for partition, codec in enumerate(("none", "lz4")):
                record = Record(b"v", b"k%d" % (number % 2), virtual_clock(), (("silt-tag", b"a"),))
                await direct.produce(broker, topic, [record] * 2, partition, codec=codec)


async def _held_and_leased(broker):
    delayed = [holding.delayed(b"v", holding.HOUR_MS, key=b"k")] * 3
    await direct.produce(broker, "t", [*delayed, holding.half(b"v")])
    await work.configure(broker, {"share.auto.offset.reset": "earliest"})
    await broker.groups.membership.open_share("g")
    await work.receive(broker, 2)
    producer = await transactions.started(transactions.OneBroker(broker))
    for commits in True, False:
        await producer.send("t", [b"v", holding.delayed(b"v", holding.MINUTE_MS)], 1)
        await producer.end(commits)
        await asyncio.sleep(0.1)
    await producer.send("t", [holding.delayed(b"v", holding.MINUTE_MS)], 1)
    await producer.send_offset("billing", "t", 1)


async def _groups(broker):
    async def ask(api, version, **fields):
        reply = await handlers.call(broker, request(api, version, **fields))
        assert not reply.error_code, reply
        return reply

    await direct.commit_offset(broker, "billing", "t", 1)
    protocols = [{"name": "range", "metadata": subscription("t")}]
    joined = await ask("join_group", 3, **join_fields(group_id="classic", protocols=protocols))
    seat = {"member_id": joined.member_id, "generation_id": joined.generation_id}
    await ask("sync_group", 3, group_id="classic", **seat)
    member = {"member_id": "m", "subscribed_topic_names": ["t"]}
    waits = {"rebalance_timeout": 9000, "topic_partitions": []}
    await ask("consumer_group_heartbeat", 1, group_id="modern", **member, **waits)
    await ask("share_group_heartbeat", 1, group_id="g", **member)


async def _administration(broker):
    await access.make_user(broker, "ann", "acme")
    await access.make_token(broker, "ann")
    await broker.topics.grow("kept", 3)
    await broker.topics.create("gone", 1, None, {})
    await direct.produce(broker, "gone", [b"v"])
    await handlers.call(broker, request("delete_topics", 5, topic_names=["gone"]))
    trimmed = [{"name": "t", "partitions": [{"partition_index": 1, "offset": 1}]}]
    await handlers.call(broker, request("delete_records", 2, topics=trimmed))
