"""For each node, a reader of its own copy of every partition.

It reads all that is retained each time, so a message is seen on every tier until it expires. It
speaks the protocol itself, since no library lets it choose the replica.
"""

import time
from collections import deque
from functools import partial

from tests.soak import plan
from tests.soak.events import Scan, decode, now_ms
from tests.soak.workloads.client import STOPPING, RefusalError
from tests.support.batches import CONTROL, TRANSACTIONAL, parse_batches
from tests.support.data_requests import fetch
from tests.support.racked_cluster import own_rack
from tests.support.wire import WireClient

_READ_COMMITTED = 1


class Copy:
    """What one node was seen to hold of one partition, from the partition's start on."""

    def __init__(self):
        self.end = 0
        self._messages = {}

    def compare(self, start, end, messages):
        """`messages` by offset are all that it has now. Returns the offsets that have changed."""
        self._messages = {at: each for at, each in self._messages.items() if at >= start}
        known_end = min(end, self.end)
        offsets = {at for at in (*messages, *self._messages) if start <= at < known_end}
        changed = sorted(at for at in offsets if messages.get(at) != self._messages.get(at))
        self._messages |= messages
        self.end = max(end, self.end)
        return changed


def committed_records(batches, aborted):
    """Of one fetch. `aborted` are its pairs of a first offset and a producer id."""
    aborted, aborting = deque(sorted(aborted)), set()
    for batch in batches:
        while aborted and aborted[0][0] <= batch.last_offset:
            aborting.add(aborted.popleft()[1])
        if batch.flags & CONTROL:
            aborting.discard(batch.producer_id)
        elif not (batch.flags & TRANSACTIONAL and batch.producer_id in aborting):
            yield from batch.records


def ask_coordinator(client, api, version, **fields):
    with WireClient(client.any_node().bootstrap_servers, timeout_s=5) as wire:
        found = wire.ask("find_coordinator", 3, key="any")
    demand_success(found)
    with WireClient(f"{found.host}:{found.port}", timeout_s=10) as wire:
        return wire.ask(api, version, **fields)


def demand_success(answer):
    if answer.error_code:
        raise RefusalError(answer.error_code.name)


class Auditor:
    def __init__(self, node_id, client):
        self._node_id, self._client = node_id, client
        queues = plan.queues_of([*plan.AUDITED, *plan.DEAD_LETTERS.values()])
        self._copies = {queue: Copy() for queue in queues}

    def run(self):
        client = self._client
        steps = [partial(self._audit, *queue) for queue in self._copies]
        steps += [partial(self._scan, partition) for partition in plan.partitions_of(plan.TABLE)]
        steps.append(self._release)
        while True:
            time.sleep(3)
            STOPPING.wait(client.rng.uniform(15, 45))
            address = client.nodes[self._node_id].bootstrap_servers
            with client.tolerating(), WireClient(address, timeout_s=30) as self._wire:
                for step in steps:
                    try:
                        step()
                    except RefusalError as refusal:
                        client.note_setback(refusal)

    def _audit(self, topic, partition):
        copy, note = self._copies[topic, partition], self._client.note
        first_new, start = copy.end, self._fetch(topic, partition, copy.end, 1).log_start_offset
        records, end = self._read(topic, partition, start)
        messages = {each.offset: decode(each.value) for each in records}
        if changed := copy.compare(start, end, messages):
            note("wrong", topic, partition=partition, detail=f"offsets {changed[:20]} have changed")
        for each in records:
            if each.offset >= first_new:
                # A message that was held has the time of its delivery.
                at_ms = each.timestamp if "silt-origin-offset" in dict(each.headers) else None
                place = {"partition": partition, "offset": each.offset}
                note("stored", topic, messages[each.offset], at_ms, **place)

    def _scan(self, partition):
        begun_ms = now_ms()
        records, end = self._read(plan.TABLE, partition, 0)
        latest = {each.key.decode(): each.value and decode(each.value) for each in records}
        values = {key: message for key, message in latest.items() if message}
        scan = Scan(records[0].offset if records else 0, values)
        if now_ms() - begun_ms < plan.TOMBSTONE_RETENTION_MS:  # A slower one may miss a delete.
            self._client.note("scanned", plan.TABLE, partition=partition, offset=end, detail=scan)

    def _read(self, topic, partition, offset):
        """The committed records from there on, and the offset at which they end."""
        records, deadline_s = [], time.monotonic() + 30
        while time.monotonic() < deadline_s:
            answer = self._fetch(topic, partition, offset, 200_000)
            batches = parse_batches(answer.records)
            aborted = [(e.first_offset, e.producer_id) for e in answer.aborted_transactions or ()]
            records += (e for e in committed_records(batches, aborted) if e.offset >= offset)
            offset = batches[-1].last_offset + 1 if batches else offset
            if offset >= answer.last_stable_offset:
                return records, offset
            time.sleep(0 if batches else 0.2)
        raise RefusalError(f"{topic}-{partition} gives nothing at {offset}")

    def _fetch(self, topic, partition, offset, limit_bytes):
        options = {"rack_id": own_rack(self._node_id), "isolation_level": _READ_COMMITTED}
        answer = fetch(self._wire, offset, topic, partition, limit=limit_bytes, **options)
        if answer.error_code.name == "corrupt_message":
            self._client.note("wrong", topic, partition=partition, offset=offset, detail="corrupt")
        if answer.error_code:
            raise RefusalError(f"{answer.error_code.name} at {offset} of {topic}-{partition}")
        return answer

    def _release(self):
        """Lets retention take what was audited. The last commit is read back first."""
        client = self._client
        reply = ask_coordinator(client, "offset_fetch", 7, group_id=client.name, topics=None)
        demand_success(reply)
        offsets = {
            (topic.name, each.partition_index): each.committed_offset
            for topic in reply.topics
            for each in topic.partitions
        }
        for topic, partition in self._copies:
            offset = offsets.get((topic, partition), -1)
            client.note("resumed", topic, partition=partition, offset=offset)
        ends = {queue: copy.end for queue, copy in self._copies.items()}
        reply = ask_coordinator(client, "offset_commit", 9, **commit_fields(client.name, ends))
        for topic in reply.topics:
            for each in topic.partitions:
                demand_success(each)
                offset = ends[topic.name, each.partition_index]
                client.note("committed", topic.name, partition=each.partition_index, offset=offset)


def commit_fields(group, offsets):
    topics = [
        {"name": topic, "partitions": [{"partition_index": partition, "committed_offset": offset}]}
        for (topic, partition), offset in offsets.items()
    ]
    return {"group_id": group, "generation_id_or_member_epoch": -1, "topics": topics}


SENDERS = []
READERS = [
    (plan.auditor_of(node_id), lambda client, node_id=node_id: Auditor(node_id, client).run())
    for node_id in plan.NODES
]
