"""What clients have been promised, and the check that a recovered broker keeps to it.

Each partition has one idempotent producer, so its log must always be a prefix of what that sent,
with each record at the offset of its sequence number, less what its policy lets go.
"""

from dataclasses import dataclass, field

from siltmq._errors import ErrorCode
from tests.support import direct
from tests.support.batches import Record
from tests.support.lookups import all_pages
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import virtual_clock

PARTITIONS = 2
GROUP = "readers"
RETENTION_MS = 12_000
RETENTION_BYTES = 300
TOMBSTONE_MS = 2000
TOPIC_SETTINGS = {
    "orders": {},
    "payments": {},
    "clicks": {"flush.mode": "async"},
    "brief": {"retention.bytes": str(RETENTION_BYTES)},
    "timed": {"retention.ms": str(RETENTION_MS)},
    "kept": {"retention.ms": "1", "retention.consumed": "keep"},
    "freed": {"retention.consumed": "delete"},
    "table": {
        "cleanup.policy": "compact",
        "delete.retention.ms": str(TOMBSTONE_MS),
        "max.compaction.lag.ms": "3s",
    },
    "own": {"storage.layout": "dedicated", "segment.bytes": "1024"},
}


def record_for(topic_id, partition, offset):
    value = None if offset % 11 == 7 else f"{topic_id.hex[:6]}/{partition}/{offset}".encode()
    return Record(value, key=b"key %d" % (offset * offset % 53), timestamp=virtual_clock())


@dataclass
class PartitionModel:
    sent: list[Record] = field(default_factory=list)
    unanswered: list[tuple[int, int]] = field(default_factory=list)
    """The start and end of the batches that the producer will send again."""
    promised: int = 0
    """Records that were acknowledged or shown to a consumer."""
    recovered: int = 0
    """Records that a start found, and so synced, whatever the flush mode."""
    trim_asked: int = 0
    trim_answered: int = 0
    read_up_to: int = 0
    """The most that the group has ever tried to commit."""
    offsets: set[int] = field(default_factory=lambda: {-1})
    """What the group's offset may be."""
    epoch: int = -1


@dataclass
class TopicModel:
    id: object = None
    certain: bool = False
    """No creation or deletion is under way."""
    partitions: list[PartitionModel] = field(
        default_factory=lambda: [PartitionModel() for _ in range(PARTITIONS)]
    )


@dataclass
class Model:
    topics: dict[str, TopicModel] = field(default_factory=dict)
    producer_ids: set[int] = field(default_factory=set)
    lost_power: bool = False
    """Since the last check."""
    store: SimulatedStore = field(default_factory=SimulatedStore)
    now_s: float = 0

    async def check(self, broker):
        """Compare a broker that has just started, and adopt what was open to go either way."""
        assert not broker.problems(), broker.problems()
        assert {topic.name for topic in broker.topics} <= self.topics.keys()
        for name, expected in list(self.topics.items()):
            topic = broker.topics.get(name)
            if topic is None:
                assert not expected.certain, f"topic {name} is lost"
                del self.topics[name]
                continue
            assert expected.id in (None, topic.id)
            expected.id, expected.certain = topic.id, True
            for index, partition in enumerate(expected.partitions):
                await self._check_partition(broker, name, index, partition)
        self.lost_power = False

    async def _check_partition(self, broker, name, index, expected):
        start, end = direct.bounds(broker, name, index)
        may_lose = self.lost_power and name == "clicks"
        assert end >= (expected.recovered if may_lose else expected.promised), "messages are lost"
        assert end <= len(expected.sent), "messages are doubled or made up"
        assert start >= expected.trim_answered, "trimmed messages are back"
        await check_content(broker, name, index, expected)

        if may_lose:
            expected.offsets = {min(offset, end) for offset in expected.offsets}
            if end < expected.promised:
                del expected.sent[end:]
                expected.unanswered.clear()
        offset = direct.committed_offset(broker, GROUP, name, index)
        assert offset in expected.offsets, "the group's offset is wrong"
        epoch = direct.partition_of(broker, name, index).epoch
        assert epoch > expected.epoch, "a leader epoch is used again"
        expected.offsets, expected.epoch = {offset}, epoch
        expected.promised = expected.recovered = end


async def check_content(broker, name, index, expected):
    """Upkeep goes on meanwhile, so the start may move while this reads."""
    (offset, end), found = direct.bounds(broker, name, index), {}
    began_ms = virtual_clock()
    while (offset := max(offset, direct.bounds(broker, name, index)[0])) < end:
        error, batches = await direct.fetch_batches(broker, name, offset, index, max_bytes=400)
        if error != ErrorCode.OFFSET_OUT_OF_RANGE:
            assert not error, (error, broker.problems())
            assert batches[-1].last_offset >= offset, "a reader makes no progress"
            found |= {r.offset: r for batch in batches for r in batch.records if r.offset >= offset}
            offset = batches[-1].last_offset + 1
    start, later_end = direct.bounds(broker, name, index)
    for offset, record in found.items():
        sent = expected.sent[offset]
        assert (record.key, record.value, record.timestamp) == (
            sent.key,
            sent.value,
            sent.timestamp,
        )
    assert start <= max(expected.trim_asked, _may_expire(name, expected)), "trimmed too much"
    if name == "table":
        took_ms = virtual_clock() - began_ms
        _check_compacted(found, expected.sent[:later_end], range(start, end), took_ms)
    else:
        assert found.keys() >= set(range(start, end)), "messages are missing"


async def check_look_up(broker, name, index, expected, number):
    end = direct.bounds(broker, name, index)[1]
    if not end:
        return
    key = expected.sent[number % end].key
    messages = await all_pages(broker, name, key, partition=index)
    found = {offset: value for _, _, offset, value in messages}
    matching = {offset: r.value for offset, r in enumerate(expected.sent) if r.key == key}
    assert found.items() <= matching.items(), "a look-up makes something up"
    wanted = [n for n in matching if direct.bounds(broker, name, index)[0] <= n < end]
    if name == "table":
        wanted = [n for n in wanted if n == max(matching) and matching[n] is not None]
    assert found.keys() >= set(wanted), "a look-up misses a message"


def _may_expire(name, expected):
    sent = expected.sent
    if name == "brief":
        # No record takes more than this, even in a batch of its own.
        return len(sent) - RETENTION_BYTES // 100
    if name == "timed":
        return sum(record.timestamp < virtual_clock() - RETENTION_MS for record in sent)
    return expected.read_up_to if name in ("kept", "freed") else 0


def _check_compacted(found, stored, readable, took_ms):
    last = {record.key: offset for offset, record in enumerate(stored)}
    keys_found = {record.key for offset, record in found.items() if offset in readable}
    for key, offset in last.items():
        if offset in readable and offset not in found:
            assert stored[offset].value is None, "the last value of a key is lost"
            assert key not in keys_found or took_ms >= TOMBSTONE_MS, "a deleted key is back"
