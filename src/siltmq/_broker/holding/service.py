"""What front ends can do with held messages, on any node. Sending one takes only a header."""

import asyncio
from collections import Counter
from contextlib import suppress

from siltmq._broker.access.names import strip
from siltmq._broker.access.reach import Reach
from siltmq._broker.holding.desk import HoldingDesk
from siltmq._broker.holding.listing import MAX_LIMIT, Held, HeldQuery, Listing
from siltmq._broker.leaders import Leaders, call_each
from siltmq._broker.placement.nodes import Nodes
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._broker.tracing import Tracer
from siltmq._broker.upkeep.housekeeping import Job
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._storage.holding.parcel import Event, Kind

_SHARDS_AT_ONCE = 4
_POLL_S = 0.25
_CHECK_TIMEOUT_S = 5.0
_DOUBT_TIMEOUT_S = 1.0
_DISMISS_MS = 60_000


class Holding:
    """Its methods raise RefusedError or DamageError."""

    def __init__(
        self, topics: Topics, shards: LocalShards, leaders: Leaders, nodes: Nodes, tracer: Tracer
    ) -> None:
        self._topics = topics
        self._leaders = leaders
        self._nodes = nodes
        self._desk = HoldingDesk(topics, shards, leaders, tracer)
        self._turn = 0

    async def close(self) -> None:
        await self._desk.close()

    def jobs(self) -> list[Job]:
        return [(self._desk.dismiss_idle, _DISMISS_MS)]

    async def select(self, name: str, selection: HeldQuery) -> tuple[Listing, Counter[int]]:
        """The first that match, and by kind how many the whole topic has."""
        topic, listing, counts = (
            self._topics.require(name),
            Listing(selection.limit),
            Counter[int](),
        )
        _check_limit(selection.limit)

        async def ask(shard_id: int) -> None:
            messages, cutoff, tallies = await self._leaders.ask(
                shard_id, "list held", name, topic.route.id, shard_id, selection
            )
            counts.update(dict(zip(Kind, tallies, strict=True)))
            listing.cut(tuple(cutoff))
            for message in messages:
                listing.offer(Held(*message))

        await run_bounded(ask, topic.distinct_shard_ids(), _SHARDS_AT_ONCE)
        return listing, counts

    async def find(self, topic: Topic, partition: int, offset: int) -> Held | None:
        """By the offset that its producer was told. None once it is delivered or discarded."""
        place = topic.source_place(partition)
        arguments = topic.name, topic.route.id, *place, offset
        found = await self._leaders.ask(place[0], "find held", *arguments)
        return Held(*found) if found else None

    async def resolve(
        self, name: str, partition: int, offset: int, verdict: Event, group: bytes | None = None
    ) -> None:
        """Commit or roll back a half message, or cancel a delayed one. It may be repeated.

        With the qualified name of a producer group, a half message of any other is left alone.
        """
        topic = self._topics.require(name)
        if (place := topic.route.place(partition)) is None:
            why = f"the topic's partitions are 0 to {topic.partition_count - 1}"
            raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, why)
        owner = [] if group is None else [strip(group.decode("latin-1")).encode("latin-1")]
        await self._leaders.ask(
            place[0], "resolve held", name, topic.route.id, *place, offset, verdict, *owner
        )

    async def cancel_key(self, name: str, key: bytes) -> int:
        """Every delayed message with this key. Returns how many those were."""
        topic, counts = self._topics.require(name), []

        async def ask(shard_id: int) -> None:
            arguments = name, topic.route.id, shard_id, key
            counts.append(await self._leaders.ask(shard_id, "cancel key", *arguments))

        await run_bounded(ask, topic.distinct_shard_ids(), _SHARDS_AT_ONCE)
        return sum(counts)

    async def groups_in_doubt(self) -> set[int]:
        """The `group_token` of each for which `take_checks` has messages."""
        nodes, name = [node.id for node in self._nodes.alive()], "groups in doubt"
        answers = await call_each(self._leaders, nodes, name, timeout_s=_DOUBT_TIMEOUT_S)
        return set().union(*answers.values())

    async def take_checks(
        self, group: bytes, limit: int, wait_ms: int, reach: Reach | None = None
    ) -> list[Held]:
        """Half messages of a producer group that are in doubt. Each counts as asked.

        Those in topics out of `reach` wait for their next turn, and don't count.
        """
        _check_limit(limit)
        deadline_s = (now_s := asyncio.get_running_loop().time)() + wait_ms / 1000
        while True:
            nodes = self._nodes.alive()
            self._turn = (self._turn + 1) % max(1, len(nodes))
            for node in nodes[self._turn :] + nodes[: self._turn]:
                with suppress(RefusedError):
                    if checks := await self._leaders.call(
                        node.id, "take checks", group, limit, reach, timeout_s=_CHECK_TIMEOUT_S
                    ):
                        return [Held(*each) for each in checks]
            if now_s() >= deadline_s:
                return []
            await asyncio.sleep(min(_POLL_S, deadline_s - now_s()))


def _check_limit(limit: int) -> None:
    if not 1 <= limit <= MAX_LIMIT:
        raise RefusedError(ErrorCode.INVALID_REQUEST, f"the limit must be from 1 to {MAX_LIMIT:,}")
