"""Stores one client's messages, in its order for each partition, wherever that partition is led.

What is led here goes into the log within the turn. For any other partition one batch is under
way at a time, and the messages that come meanwhile make up the next.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from siltmq._broker.core import BrokerCore
from siltmq._broker.messages.sending import Author
from siltmq._broker.topics.topic import Topic
from siltmq._broker.tracing import Client
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.writes import Writes
from siltmq._priority.share import Share
from siltmq._records.batch import NewRecord, build_messages

log = logging.getLogger(__name__)

Outcome = int | RefusedError
"""The first offset, if they are stored as with `acks=all`."""

_MAX_FORWARDED_BYTES = 16 << 20
_MERGED_BYTES = 256 << 10
# One message may bring these on its neighbours, and nothing is stored then.
_OF_A_MESSAGE = ErrorCode.INVALID_RECORD, ErrorCode.INVALID_TIMESTAMP, ErrorCode.MESSAGE_TOO_LARGE
_REASONS = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: "there is no such topic or queue",
    ErrorCode.NOT_LEADER_OR_FOLLOWER: "the queue's leader is changing",
    ErrorCode.NOT_ENOUGH_REPLICAS: "too few replicas are in sync",
    ErrorCode.KAFKA_STORAGE_ERROR: "the broker's disk is full or failing",
}


class Bundle(NamedTuple):
    """Messages that are stored together or not at all."""

    records: Sequence[NewRecord]
    batch: bytes
    may_hold: bool

    @classmethod
    def of(cls, records: Sequence[NewRecord], may_hold: bool) -> "Bundle":
        return cls(records, build_messages(records), may_hold)


_Waiting = tuple[Topic, Bundle, asyncio.Future[Outcome]]
_Unstored = tuple[Writes, Callable[[], None]]


class Appender:
    def __init__(self, core: BrokerCore, client: Client) -> None:
        self._core = core
        self._client = client
        self._scheduler = core.messages.scheduler
        self._forwarded: dict[tuple[str, int], deque[_Waiting]] = {}
        self._forwarded_bytes = 0
        self._gathered: list[tuple[str, int, Bundle, asyncio.Future[Outcome]]] = []
        self._gathered_bytes = 0
        self._behind: deque[_Unstored] | None = None
        """What waits while a batch is checked on a thread."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._progress = asyncio.Event()

    @property
    def is_ready(self) -> bool:
        """Nothing may be appended unless it is."""
        return self._behind is None and self._forwarded_bytes < _MAX_FORWARDED_BYTES

    async def ready(self) -> None:
        while not self.is_ready:
            self._progress.clear()
            await self._progress.wait()

    async def close(self) -> None:
        self._gathered = []
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def is_local(self, topic: Topic, partition: int) -> bool:
        """Whether `append_writes` may take the partition's next messages."""
        leader = self._core.leaders.node_of(topic.shard_id(partition))
        return leader == self._core.node_id and (topic.name, partition) not in self._forwarded

    def append(self, topic: Topic, partition: int, bundle: Bundle) -> asyncio.Future[Outcome]:
        outcome = asyncio.Future[Outcome]()
        if not self.is_local(topic, partition):
            if (place := (topic.name, partition)) not in self._forwarded:
                self._forwarded[place] = deque()
                self._keep(asyncio.create_task(self._forward(place)))
            self._forwarded[place].append((topic, bundle, outcome))
            self._forwarded_bytes += len(bundle.batch)
            return outcome
        if self._gathered and self._gathered[0][2].may_hold != bundle.may_hold:
            self._store_gathered()
        if not self._gathered:
            asyncio.get_running_loop().call_soon(self._store_for, self._scheduler.running)
        self._gathered.append((topic.name, partition, bundle, outcome))
        self._gathered_bytes += len(bundle.batch)
        if self._gathered_bytes >= _MERGED_BYTES:
            self._store_gathered()
        return outcome

    def append_writes(self, writes: Writes, done: Callable[[], None]) -> None:
        """It must own its source."""
        self._store_gathered()
        if self._behind is not None:
            self._behind.append((writes, done))
        elif not self._core.messages.append(writes, True, done, client=self._client):
            self._behind = deque()
            work = self._append_slowly(writes, done, self._behind)
            self._keep(asyncio.create_task(self._scheduler.run(self._scheduler.running, work)))

    def _store_for(self, share: Share | None) -> None:
        self._scheduler.step(share, self._store_gathered, None)

    def _store_gathered(self) -> None:
        """Held messages would otherwise take a frame each."""
        if not self._gathered:
            return
        gathered, self._gathered, self._gathered_bytes = self._gathered, [], 0
        writes, start = Writes(b"".join([each[2].batch for each in gathered])), 0
        writes.may_hold = gathered[0][2].may_hold
        for name, partition, bundle, _ in gathered:
            writes.add(name, partition, start, len(bundle.batch))
            start += len(bundle.batch)
        self.append_writes(writes, partial(_settle_all, writes, [each[3] for each in gathered]))

    async def _append_slowly(
        self, writes: Writes, done: Callable[[], None], behind: deque[_Unstored]
    ) -> None:
        messages = self._core.messages
        try:
            await messages.append_slowly(writes, True, done, client=self._client)
            while behind:
                writes, done = behind.popleft()
                if not messages.append(writes, True, done, client=self._client):
                    await messages.append_slowly(writes, True, done, client=self._client)
        finally:
            self._behind = None
            self._progress.set()

    async def _forward(self, place: tuple[str, int]) -> None:
        waiting = self._forwarded[place]
        try:
            while waiting:
                if refusal := await self._send(place[1], _take_mergeable(waiting)):
                    # Each would wait as long for a leader, and then overtake what is sent again.
                    self._finish(waiting, refusal)
                    return
        finally:
            del self._forwarded[place]

    async def _send(self, partition: int, merged: list[_Waiting]) -> RefusedError | None:
        """Returns a refusal that is the partition's, and not these messages'."""
        topic, first, _ = merged[0]
        author = Author(self._client.client_id, self._client.client_host)
        records = [record for _, bundle, _ in merged for record in bundle.records]
        try:
            send = partial(self._core.sender.send, may_hold=first.may_hold, client=author)
            self._finish(merged, await send(topic, partition, records))
        except RefusedError as refusal:
            if refusal.code not in _OF_A_MESSAGE or len(merged) == 1:
                self._finish(merged, refusal)
                return None if refusal.code in _OF_A_MESSAGE else refusal
            for index, each in enumerate(merged):
                if lasting := await self._send(partition, [each]):
                    self._finish(merged[index + 1 :], lasting)
                    return lasting
        except Exception:
            log.exception("Messages for %s could not be passed on", topic.name)
            self._finish(merged, RefusedError(ErrorCode.UNKNOWN_SERVER_ERROR))
        return None

    def _finish(self, merged: Iterable[_Waiting], result: Outcome) -> None:
        for _, bundle, outcome in merged:
            _settle(outcome, result)
            result = result + len(bundle.records) if isinstance(result, int) else result
            self._forwarded_bytes -= len(bundle.batch)
        self._progress.set()

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def refusal_in(writes: Writes, index: int) -> RefusedError:
    code = ErrorCode(writes.outcome(index)[0])
    return RefusedError(code, writes.reason(index) or _REASONS.get(code, ""))


def _settle_all(writes: Writes, futures: list[asyncio.Future[Outcome]]) -> None:
    for index, future in enumerate(futures):
        error, offset = writes.outcome(index)
        _settle(future, refusal_in(writes, index) if error else offset)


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
