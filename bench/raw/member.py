"""The only member of a classic consumer group, which commits after every fetch."""

import struct
from dataclasses import replace
from functools import lru_cache
from typing import Any

from bench.errors import BenchError
from bench.raw.connection import Connection, check
from bench.raw.consumer import Consumer
from bench.raw.stream import Stream
from tests.support import wire

_SESSION_TIMEOUT_MS = 600_000  # it is silent between the rounds
_NO_USER_DATA = struct.pack(">i", -1)


class Member:
    """It reads all of a stream's one topic. Several can be at the same step at once."""

    def __init__(self, connection: Connection, group: str, stream: Stream) -> None:
        self.consumer = Consumer(connection, [stream])
        self._connection = connection
        self._stream = stream
        self._group = group
        self._member, self._generation = self._join()
        self._awaits_heartbeat = False

    def commit(self, *, with_heartbeat: bool) -> None:
        """All that is written, which it must have read."""
        shape = self._stream.shape
        own = {"group_id": self._group, "member_id": self._member}
        commit = _commit(shape.name, shape.partitions, self._stream.messages_each)
        self._connection.send(
            replace(commit, generation_id_or_member_epoch=self._generation, **own)
        )
        self._awaits_heartbeat = with_heartbeat
        if with_heartbeat:
            self._connection.send(
                wire.request("heartbeat", 4, generation_id=self._generation, **own)
            )

    def check_answers(self) -> None:
        check(f"commit for {self._group}", *self._connection.receive().topics[0].partitions)
        if self._awaits_heartbeat:
            check(f"stay in {self._group}", self._connection.receive())

    def verify(self) -> None:
        self.consumer.verify()
        reply = self._connection.ask("offset_fetch", 7, group_id=self._group, topics=None)
        offsets = [each.committed_offset for topic in reply.topics for each in topic.partitions]
        if offsets != [self._stream.messages_each] * self._stream.shape.partitions:
            raise BenchError(f"{self._group} has the offsets {offsets}")

    def _join(self) -> tuple[str, int]:
        shape, count = self._stream.shape, self._stream.shape.partitions
        one_topic = struct.pack(">hih", 0, 1, len(shape.name)) + shape.name.encode()
        assignment = one_topic + struct.pack(f">i{count}i", count, *range(count)) + _NO_USER_DATA
        joining = {
            "group_id": self._group,
            "session_timeout": _SESSION_TIMEOUT_MS,
            "rebalance_timeout": _SESSION_TIMEOUT_MS,
            "protocol_type": "consumer",
            "protocols": [{"name": "range", "metadata": one_topic + _NO_USER_DATA}],
        }
        member = self._connection.ask("join_group", 9, **joining).member_id  # refused, with an id
        joined = self._connection.ask("join_group", 9, member_id=member, **joining)
        synced = self._connection.ask(
            "sync_group",
            5,
            group_id=self._group,
            member_id=member,
            generation_id=joined.generation_id,
            protocol_type=joined.protocol_type,
            protocol_name=joined.protocol_name,
            assignments=[{"member_id": member, "assignment": assignment}],
        )
        check(f"join {self._group}", joined, synced)
        return member, joined.generation_id


@lru_cache(maxsize=1)  # every group commits the same, and building it is slow
def _commit(topic: str, partitions: int, offset: int) -> Any:
    each = {"committed_offset": offset, "committed_metadata": ""}
    offsets = [{"partition_index": number, **each} for number in range(partitions)]
    return wire.request("offset_commit", 9, topics=[{"name": topic, "partitions": offsets}])
