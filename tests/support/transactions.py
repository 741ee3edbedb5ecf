"""A transactional producer and a reader of committed records, which speak Kafka's requests.

They never retry, and return the name of each error, so a test can send anything at any time.
"""

import struct
from collections import Counter

from tests.support import handlers
from tests.support.batches import CONTROL, TRANSACTIONAL, Record, build_batch, parse_batches
from tests.support.data_requests import LATEST, answers, fetch_request, outcomes
from tests.support.simulation import virtual_clock
from tests.support.wire import request

OK = "none"
_ABORT_KEY = struct.pack(">hh", 0, 0)


class OneBroker:
    """Where requests go. A test of a restart sets `broker` anew."""

    def __init__(self, broker):
        self.broker = broker

    async def to_coordinator(self, message):
        return await handlers.call(self.broker, message)

    async def to_leader(self, topic, partition, message):
        return await handlers.call(self.broker, message)


class Cluster:
    """It raises RefusedError where a client would lose its connection or find no node."""

    def __init__(self, world, timeout_s=8):
        self._world = world
        self._timeout_s = timeout_s

    async def to_coordinator(self, message):
        return await self._world.on_coordinator(
            lambda b: handlers.call(b, message), self._timeout_s
        )

    async def to_leader(self, topic, partition, message):
        def call(broker):
            return handlers.call(broker, message)

        return await self._world.on_leader(topic, partition, call, self._timeout_s)


class Producer:
    def __init__(self, site, name="payments", *, bumps=True, timeout_ms=60_000):
        """With `bumps` it speaks KIP-890's protocol."""
        self.site, self.name, self.bumps, self.timeout_ms = site, name, bumps, timeout_ms
        self.id = self.epoch = -1
        self.sequences = Counter()

    def twin(self):
        """One that knows only what this one knows now."""
        twin = Producer(self.site, self.name, bumps=self.bumps, timeout_ms=self.timeout_ms)
        twin.id, twin.epoch, twin.sequences = self.id, self.epoch, self.sequences.copy()
        return twin

    async def init(self, version=5):
        timeout = {"transaction_timeout": self.timeout_ms}
        return self._become(await self._ask("init_producer_id", version, **timeout))

    async def add(self, topic, partition=0, version=3):
        fields = {
            "v3_and_below_transactional_id": self.name,
            "v3_and_below_producer_id": self.id,
            "v3_and_below_producer_epoch": self.epoch,
            "v3_and_below_topics": [{"name": topic, "partitions": [partition]}],
        }
        reply = await self.site.to_coordinator(request("add_partitions_to_txn", version, **fields))
        (answer,) = reply.results_by_topic_v3_and_below[0].results_by_partition
        return answer.partition_error_code.name

    def produce_request(self, topic, values, partition=0, version=None, acks=-1, codec="none"):
        records = [
            v if isinstance(v, Record) else Record(v, timestamp=virtual_clock()) for v in values
        ]
        batch = build_batch(
            records,
            codec=codec,
            flags=TRANSACTIONAL,
            producer_id=self.id,
            producer_epoch=self.epoch,
            base_sequence=self.sequences[topic, partition],
        )
        return request(
            "produce",
            version or (12 if self.bumps else 9),
            transactional_id=self.name,
            acks=acks,
            timeout=30_000,
            topic_data=[
                {"name": topic, "partition_data": [{"index": partition, "records": batch}]}
            ],
        )

    async def produce(self, topic, values, partition=0, **options):
        """The base offset, or the error."""
        message = self.produce_request(topic, values, partition, **options)
        (outcome,) = outcomes(await self.site.to_leader(topic, partition, message))
        if isinstance(outcome, int):
            self.sequences[topic, partition] += len(values)
        return outcome

    async def send(self, topic, values, partition=0):
        """It must succeed."""
        assert self.bumps or await self.add(topic, partition) == OK
        offset = await self.produce(topic, values, partition)
        assert isinstance(offset, int), offset
        return offset

    async def add_group(self, group, version=4):
        return (await self._ask("add_offsets_to_txn", version, group_id=group)).error_code.name

    async def stage(self, group, topic, offset, partition=0, version=None, metadata="", **member):
        asked = {
            "partition_index": partition,
            "committed_offset": offset,
            "committed_metadata": metadata,
        }
        reply = await self._ask(
            "txn_offset_commit",
            (5 if self.bumps else 3) if version is None else version,
            group_id=group,
            topics=[{"name": topic, "partitions": [asked]}],
            **member,
        )
        return reply.topics[0].partitions[0].error_code.name

    async def send_offset(self, group, topic, offset, partition=0):
        """It must succeed."""
        assert self.bumps or await self.add_group(group) == OK
        assert await self.stage(group, topic, offset, partition) == OK

    async def end(self, commits, version=None):
        version = (5 if self.bumps else 3) if version is None else version
        reply = await self._ask("end_txn", version, committed=commits)
        return self._become(reply) if self.bumps else reply.error_code.name

    async def commit(self):
        assert await self.end(True) == OK

    async def abort(self):
        assert await self.end(False) == OK

    async def describe(self):
        message = request("describe_transactions", 0, transactional_ids=[self.name])
        return (await self.site.to_coordinator(message)).transaction_states[0]

    async def _ask(self, api, version, **fields):
        own = {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}
        return await self.site.to_coordinator(request(api, version, **own, **fields))

    def _become(self, reply):
        if not reply.error_code:
            self.id, self.epoch = reply.producer_id, reply.producer_epoch
            self.sequences.clear()
        return reply.error_code.name


async def started(site, name="payments", **options):
    producer = Producer(site, name, **options)
    assert await producer.init() == OK
    return producer


async def fetch(site, topic, offset=0, partition=0, *, committed=True, limit=30_000, **fields):
    message = fetch_request(
        {partition: offset}, topic, limit=limit, isolation_level=int(committed), **fields
    )
    return answers(await site.to_leader(topic, partition, message))[partition]


def delivered(answer):
    """The records that Kafka's consumers would pass on, and the offset after the last batch."""
    waiting = sorted((a.first_offset, a.producer_id) for a in answer.aborted_transactions or ())
    aborted, records, end = set(), [], None
    for batch in parse_batches(answer.records):
        while waiting and waiting[0][0] <= batch.last_offset:
            aborted.add(waiting.pop(0)[1])
        if batch.flags & CONTROL:
            if batch.records[0].key == _ABORT_KEY:
                aborted.discard(batch.producer_id)
        elif not (batch.flags & TRANSACTIONAL and batch.producer_id in aborted):
            records += batch.records
        end = batch.last_offset + 1
    return records, end


async def read_records(site, topic, partition=0, offset=0, **options):
    """Until nothing more comes."""
    found = []
    while True:
        answer = await fetch(site, topic, offset, partition, **options)
        assert not answer.error_code, answer.error_code.name
        records, end = delivered(answer)
        if end is None:
            return found
        found, offset = found + [each for each in records if each.offset >= offset], end


async def read(site, topic, partition=0, offset=0, **options):
    return [each.value for each in await read_records(site, topic, partition, offset, **options)]


async def offset_at(site, topic, timestamp=LATEST, *, committed=True):
    topics = [{"name": topic, "partitions": [{"partition_index": 0, "timestamp": timestamp}]}]
    message = request(
        "list_offsets", 7, replica_id=-1, isolation_level=int(committed), topics=topics
    )
    return (await site.to_leader(topic, 0, message)).topics[0].partitions[0].offset


async def position(site, group, topic, partition=0, *, stable=True):
    """A group's offset, or the error."""
    topics = [{"name": topic, "partition_indexes": [partition]}]
    message = request("offset_fetch", 7, group_id=group, topics=topics, require_stable=stable)
    reply = await site.to_coordinator(message)
    answer = reply if reply.error_code else reply.topics[0].partitions[0]
    return answer.error_code.name if answer.error_code else answer.committed_offset
