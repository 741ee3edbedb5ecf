"""A record that a newer release might write is refused, and never read as less than it says."""

import json
import struct
from pathlib import Path

import pytest

from siltmq._broker.groups.classic.generation import Generation, encode_generation
from siltmq._broker.groups.store import RecordKind
from siltmq._broker.topics.topic import TRACES_TOPIC
from siltmq._broker.tracing.records import keys_of
from siltmq._broker.upkeep.check import check_directory
from siltmq._errors import DamageError, ErrorCode, RefusedError, StartupError, reason_for_client
from siltmq._records.batch import NewRecord
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.state.notes import encode_notes
from tests.support import work
from tests.support.direct import produce, values_of
from tests.support.simulation import DATA_DIR, SimulatedDisk, open_broker, simulated, virtual_clock
from tests.support.traces import queue_of, traced_broker

UPGRADE = "if a newer siltmq has written it, upgrade this one"
TOPIC = {"extents": [[0, 1, [2]]], "flush_mode": "sync", "overrides": {}}
USER = {"tenant": "default", "id": "1", "created_ms": 0, "is_admin": False}
USER |= {"verifiers": [], "tokens": [], "keys": []}
TRANSACTION = {"producer": [1, 0], "previous": None, "timeout_ms": 1000, "updated_ms": 0}
TRANSACTION |= {"state": "Empty", "serial": 0, "began_ms": 0, "queues": [], "offsets": {}}
TRANSACTION |= {"marker": None}


def topic(**changes):
    return ["00" * 16, 900, TOPIC | changes]


def spelled(value):
    return value if isinstance(value, bytes) else json.dumps(value, separators=(",", ":")).encode()


async def disk_with(journal_of, *records):
    """After a crash, with the records in a journal whose broker has never had to read them."""
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create("t", 1, None, {})
    await produce(broker, "t", [b"kept"])
    journal = journal_of(broker)
    journal._state.apply_batch = lambda batch: None
    await journal.append([(key, spelled(value)) for key, value in records])
    return disk.after_kill()


def catalog_of(broker):
    return broker.catalog_writer()


def coordinator_of(broker):
    return broker.groups.journal


@pytest.mark.parametrize(
    ("key", "known", "newer"),
    [
        ("topic/new", topic(), topic(cipher="aes")),
        ("topic/new", topic(), topic(overrides={"not.yet": "1"})),
        ("shard/9", None, {"disk_id": "d", "flush_mode": "sync", "parity": 2}),
        ("group/g", {"share.ordered": "true"}, {"share.not.yet": "1"}),
        ("next/schema", None, 1),
        ("schema/s", None, {}),
        ("access/role/r", None, {}),
        ("access/tenant/a", {"id": "1"}, {"id": "1", "max_schemas": 1}),
        ("access/tenant/a", {"priority": "low"}, {"priority": "lowest"}),
        ("access/user/u", USER, USER | {"is_suspended": True}),
        ("access/user/u", USER, USER | {"tokens": [["t", "", 0, None, "00", "read only"]]}),
        ('access/quota/["default","u",null]', {"producer_byte_rate": 1}, {"request_rate": 1}),
        ('access/acl/["default",2,"t",9,"User:u","*",3,2]', None, True),
    ],
)
@simulated
async def test_a_broker_does_not_start_on_a_catalog_that_it_cannot_read_whole(key, known, newer):
    if known is not None:
        await open_broker(await disk_with(catalog_of, (key.encode(), known)))
    disk = await disk_with(catalog_of, (key.encode(), newer))
    [damage] = (await check_directory(disk, Path(DATA_DIR))).damage
    with pytest.raises(StartupError, match=UPGRADE) as refusal:
        await open_broker(disk)
    assert key in damage
    assert key in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (b"\x63g", b""),
        (RecordKind.GENERATION.key("g"), encode_generation(Generation()) + b"more"),
        (RecordKind.CONSUMER_GROUP.key("g"), struct.pack(">iqb", 1, 0, 0)),
        (RecordKind.SHARE_GROUP.key("g"), struct.pack(">qib", 1, 1, 0)),
        (RecordKind.SHARE_MEMBER.key("1:gm"), [None, "", "", [], "more"]),
    ],
)
@simulated
async def test_groups_that_cannot_be_read_whole_are_unavailable(key, value, caplog):
    broker = await open_broker(await disk_with(coordinator_of, (key, value)))
    assert UPGRADE in caplog.text
    with pytest.raises(RefusedError, match="COORDINATOR_NOT_AVAILABLE"):
        broker.groups.offsets.fetch("g")
    assert await values_of(broker, "t") == [b"kept"]


@simulated
async def test_a_broker_does_not_start_on_a_transaction_that_it_cannot_read_whole():
    key = RecordKind.TRANSACTION.key("x")
    await open_broker(await disk_with(coordinator_of, (key, TRANSACTION)))
    with pytest.raises(StartupError, match=UPGRADE):
        await open_broker(await disk_with(coordinator_of, (key, TRANSACTION | {"is_2pc": True})))


@simulated
async def test_a_queue_with_an_unknown_note_gives_out_no_work_and_others_go_on():
    disk = SimulatedDisk()
    broker = await work.working(disk=disk)
    await broker.topics.create("other", 1, None, {})
    for name in "t", "other":
        await produce(broker, name, [b"x"])
    shard_id, queue = broker.topics.require("t").source_place(0)
    shard = broker.shards.get(shard_id)
    shard.change(FrameKind.NOTES, encode_notes([(queue, b"Pause", b"")]))
    await shard.sync()

    restarted = await open_broker(disk.after_kill())
    await work.leap(5)
    with pytest.raises(RefusedError, match=UPGRADE) as refusal:
        await work.receive(restarted)
    assert refusal.value.code == ErrorCode.CORRUPT_MESSAGE
    assert work.values(await work.receive(restarted, topic="other")) == "x"
    with pytest.raises(RefusedError, match="the change is stored") as refusal:
        await restarted.work.forget("g", "t")
    assert DATA_DIR not in reason_for_client(refusal.value)


@simulated
async def test_a_trace_with_an_unknown_step_is_refused():
    broker = await traced_broker()
    await produce(broker, "orders", [b"x"])
    assert (await broker.traces.find("orders", message_id="0-0")).journeys
    value = {"origin": [1, 1, 1], "details": [{"step": "teleported"}], "events": [[0, 1, 1, 0, 0]]}
    key = keys_of(queue_of(broker, "orders", 0), 0)[0]
    records = [NewRecord(virtual_clock(), key, spelled(value))]
    await broker.sender.send(broker.topics.require(TRACES_TOPIC), 0, records, is_internal=True)
    with pytest.raises(DamageError, match=UPGRADE):
        await broker.traces.find("orders", message_id="0-0")
