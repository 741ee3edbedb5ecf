"""Stores one client's messages, in its order for each partition, wherever that partition is led.

What is led here goes into the log at once. For any other partition one batch is under way at a
time, and the messages that come meanwhile make up the next.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from siltmq.broker.core import BrokerCore
from siltmq.broker.topic import Topic
from siltmq.broker.tracing import Client
from siltmq.errors import ErrorCode, RefusedError
from siltmq.kernels.writes import Writes
from siltmq.records.batch import NewRecord, build_messages

Outcome = int | RefusedError
"""The first offset, if they are stored as with `acks=all`."""

_MAX_FORWARDED_BYTES = 16 << 20
_MERGED_BYTES = 256 << 10
# One message may bring these on its neighbours, and nothing is stored then.
_CONTAGIOUS = ErrorCode.INVALID_RECORD, ErrorCode.INVALID_TIMESTAMP, ErrorCode.MESSAGE_TOO_LARGE
_REASONS = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: "there is no such topic or queue",
    ErrorCode.NOT_LEADER_OR_FOLLOWER: "the queue's leader is changing",
    ErrorCode.NOT_ENOUGH_REPLICAS: "too few replicas are in sync",
    ErrorCode.KAFKA_STORAGE_ERROR: "the broker's disk is full or failing",
}


class Parcel(NamedTuple):
    """Messages that are stored together or not at all."""

    records: Sequence[NewRecord]
    batch: bytes
    may_hold: bool

    @classmethod
    def of(cls, records: Sequence[NewRecord], may_hold: bool) -> "Parcel":
        return cls(records, build_messages(records), may_hold)


_Waiting = tuple[Topic, Parcel, asyncio.Future[Outcome]]


class Appender:
    def __init__(self, core: BrokerCore, client: Client) -> None:
        self._core = core
        self._client = client
        self._forwarded: dict[tuple[str, int], deque[_Waiting]] = {}
        self._forwarded_bytes = 0
        self._is_checking = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._progress = asyncio.Event()

    @property
    def is_ready(self) -> bool:
        """Nothing may be appended unless it is."""
        return not self._is_checking and self._forwarded_bytes < _MAX_FORWARDED_BYTES

    async def ready(self) -> None:
        while not self.is_ready:
            self._progress.clear()
            await self._progress.wait()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def is_local(self, topic: Topic, partition: int) -> bool:
        """Whether `append_writes` may take the partition's next messages."""
        leader = self._core.leaders.node_of(topic.shard_id(partition))
        return leader == self._core.node_id and (topic.name, partition) not in self._forwarded

    def append(self, topic: Topic, partition: int, parcel: Parcel) -> asyncio.Future[Outcome]:
        outcome = asyncio.Future[Outcome]()
        if not self.is_local(topic, partition):
            if (place := (topic.name, partition)) not in self._forwarded:
                self._forwarded[place] = deque()
                self._keep(asyncio.create_task(self._forward(place)))
            self._forwarded[place].append((topic, parcel, outcome))
            self._forwarded_bytes += len(parcel.batch)
            return outcome
        writes = Writes(parcel.batch)
        writes.may_hold = parcel.may_hold
        writes.add(topic.name, partition, 0, len(parcel.batch))
        self.append_writes(writes, lambda: _settle(outcome, _outcome_of(writes)))
        return outcome

    def append_writes(self, writes: Writes, done: Callable[[], None]) -> None:
        if not self._core.messages.append(writes, True, done, client=self._client):
            self._is_checking = True
            self._keep(asyncio.create_task(self._append_slowly(writes, done)))

    async def _append_slowly(self, writes: Writes, done: Callable[[], None]) -> None:
        try:
            await self._core.messages.append_slowly(writes, True, done, client=self._client)
        finally:
            self._is_checking = False
            self._progress.set()

    async def _forward(self, place: tuple[str, int]) -> None:
        waiting = self._forwarded[place]
        try:
            while waiting:
                await self._send(place[1], _take_mergeable(waiting))
        finally:
            del self._forwarded[place]

    async def _send(self, partition: int, merged: list[_Waiting]) -> None:
        topic, first, _ = merged[0]
        records = [record for _, parcel, _ in merged for record in parcel.records]
        result: Outcome
        try:
            send = self._core.sender.send
            result = await send(topic, partition, records, may_hold=first.may_hold)
        except RefusedError as refusal:
            if refusal.code in _CONTAGIOUS and len(merged) > 1:
                for each in merged:
                    await self._send(partition, [each])
                return
            result = refusal
        for _, parcel, outcome in merged:
            _settle(outcome, result)
            result = result + len(parcel.records) if isinstance(result, int) else result
            self._forwarded_bytes -= len(parcel.batch)
        self._progress.set()

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def refusal_in(writes: Writes, index: int) -> RefusedError:
    code = ErrorCode(writes.outcome(index)[0])
    return RefusedError(code, writes.reason(index) or _REASONS.get(code, ""))


def _outcome_of(writes: Writes) -> Outcome:
    error, offset = writes.outcome(0)
    return refusal_in(writes, 0) if error else offset


def _take_mergeable(waiting: deque[_Waiting]) -> list[_Waiting]:
    merged = [waiting.popleft()]
    topic, first, _ = merged[0]
    room = min(_MERGED_BYTES, topic.route.max_batch_bytes // 2) - len(first.batch)
    while waiting and (room := room - len(waiting[0][1].batch)) >= 0:
        if (waiting[0][0].route.id, waiting[0][1].may_hold) != (topic.route.id, first.may_hold):
            break
        merged.append(waiting.popleft())
    return merged


def _settle(future: asyncio.Future[Outcome], outcome: Outcome) -> None:
    if not future.cancelled():
        future.set_result(outcome)
