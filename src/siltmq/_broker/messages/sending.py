"""Produces from within the broker, to a partition on whichever node leads it."""

import asyncio
from collections.abc import Awaitable, Sequence
from itertools import count
from typing import Any, NamedTuple

from siltmq._broker.access.names import tenant_of
from siltmq._broker.leaders import Leaders, led_here
from siltmq._broker.messages.service import Messages
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.writes import Writes
from siltmq._records.batch import NewRecord, build_messages
from siltmq._records.partitioning import partition_of_key


class Author(NamedTuple):
    """For traces."""

    client_id: str = ""
    client_host: str = ""


_NOBODY = Author()


class Sender:
    def __init__(
        self, topics: Topics, messages: Messages, shards: LocalShards, leaders: Leaders
    ) -> None:
        self._topics = topics
        self._messages = messages
        self._shards = shards
        self._leaders = leaders
        self._turns = count()
        leaders.serve("send", self._store_in_steps)

    def partition_for(self, topic: Topic, key: bytes | None) -> int:
        """A key goes where Kafka's Java client would put it. Messages without one take turns."""
        if key is None:
            return next(self._turns) % topic.partition_count
        return partition_of_key(key, topic.partition_count)

    async def send(
        self,
        topic: Topic,
        partition: int,
        records: Sequence[NewRecord],
        *,
        may_hold: bool = False,
        is_internal: bool = False,
        is_moved: bool = False,
        client: Author = _NOBODY,
    ) -> int:
        """One batch, as with `acks=all`. Returns its first offset, or raises RefusedError.

        With `may_hold`, the headers of delayed and half messages count on any topic. With
        `is_internal`, the topic may be closed to clients. With `is_moved`, they are retries or
        dead letters, which may take their tenant some way past its limits, and whose headers count
        only with `may_hold`.
        """
        batch = build_messages(records)
        arguments = topic.name, topic.route.id, partition, batch, may_hold, is_internal, client
        shard_id = topic.shard_id(partition)
        return int(await self._leaders.ask(shard_id, "send", *arguments, is_moved))

    def _store_in_steps(self, name: str, *arguments: Any) -> Awaitable[int]:
        """Another node or a task of its own may ask, so it is the topic that tells the tenant."""
        scheduler = self._messages.scheduler
        return scheduler.run(scheduler.share_of(tenant_of(name)), self._store(name, *arguments))

    async def _store(
        self,
        name: str,
        topic_id: bytes,
        partition: int,
        batch: bytes,
        may_hold: bool,
        is_own: bool,
        client: Sequence[str],
        is_moved: bool = False,
    ) -> int:
        topic = self._topics.require(name, topic_id)
        if refusal := led_here(self._shards, topic.shard_id(partition)).standing.refusal:
            raise RefusedError(refusal, "the partition takes no writes for now")
        writes, stored = Writes(batch), asyncio.Event()
        writes.may_hold, writes.is_internal, writes.is_moved = may_hold, is_own, is_moved
        writes.add(name, partition, 0, len(batch))
        sender = Author(*client)
        if not self._messages.append(writes, True, stored.set, client=sender):
            await self._messages.append_slowly(writes, True, stored.set, client=sender)
        await stored.wait()
        error, offset = writes.outcome(0)
        if error == ErrorCode.NOT_LEADER_OR_FOLLOWER:
            why = "the partition's leader has changed, and the messages may or may not be stored"
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, why)
        if error:
            raise RefusedError(ErrorCode(error), writes.reason(0))
        return offset
