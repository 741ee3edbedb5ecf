"""This node's part: a courier for each shard that it leads, and the answers to every node."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from siltmq._broker.access.reach import Reach
from siltmq._broker.holding import asking, resolving
from siltmq._broker.holding.listing import Held, HeldQuery, Rank, find_in, list_in
from siltmq._broker.holding.tracing import trace_move
from siltmq._broker.leaders import Leaders, led_here
from siltmq._broker.limits.seats import Seats
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._broker.tracing import Tracer
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._storage.holding.courier import Courier
from siltmq._storage.holding.parcel import Event, Kind
from siltmq._storage.shard import Shard

_TIMEOUT_S = 25
_LISTINGS_AT_ONCE = 4


class HoldingDesk:
    def __init__(
        self, topics: Topics, shards: LocalShards, leaders: Leaders, tracer: Tracer
    ) -> None:
        self._topics = topics
        self._shards = shards
        self._couriers: dict[int, tuple[Shard, Courier]] = {}
        self._dismissals: set[asyncio.Task[None]] = set()
        self._seats = Seats(_LISTINGS_AT_ONCE)
        self._turn = 0
        shards.environment.on_buckets = self._rouse
        shards.environment.on_move = partial(trace_move, tracer)
        shards.environment.qualify_group = partial(asking.qualify_group, topics)
        leaders.serve("list held", self._list)
        leaders.serve("find held", self._find)
        leaders.serve("resolve held", self._resolve)
        leaders.serve("cancel key", self._cancel_key)
        leaders.serve("take checks", self._take_checks)
        leaders.serve("groups in doubt", self._groups_in_doubt)

    async def close(self) -> None:
        self._shards.environment.on_buckets = lambda shard: None
        while self._couriers:
            await self._couriers.popitem()[1][1].close()
        await asyncio.gather(*self._dismissals)

    async def dismiss_idle(self) -> None:
        for shard_id, (shard, _) in list(self._couriers.items()):
            if not (shard.state.buckets and shard.takes_changes):
                self._dismiss(shard_id)

    def _rouse(self, shard: Shard) -> None:
        if (known := self._couriers.get(shard.id)) is None or known[0] is not shard:
            if known:
                self._dismiss(shard.id)
            known = self._couriers[shard.id] = shard, Courier(shard)
        known[1].rouse()

    def _dismiss(self, shard_id: int) -> None:
        self._dismissals.add(task := asyncio.create_task(self._couriers.pop(shard_id)[1].close()))
        task.add_done_callback(self._dismissals.discard)

    async def _list(
        self, name: str, topic_id: bytes, shard_id: int, fields: Sequence[Any]
    ) -> tuple[list[Held], Rank, list[int]]:
        selection = HeldQuery(*fields)._replace(after=tuple(fields[2]))
        async with (
            self._working(name, topic_id, shard_id) as (topic, shard),
            self._seats.taken_for(name),
        ):
            listing = await list_in(shard, topic, selection)
        tallies, first_queue = shard.state.buckets.tallies, topic.route.first_queue
        return listing.messages, listing.cutoff, [tallies.get((first_queue, k), 0) for k in Kind]

    async def _find(
        self, name: str, topic_id: bytes, shard_id: int, queue: int, offset: int
    ) -> Held | None:
        async with (
            self._working(name, topic_id, shard_id) as (topic, shard),
            self._seats.taken_for(name),
        ):
            return await find_in(shard, topic, queue, offset)

    async def _resolve(
        self,
        name: str,
        topic_id: bytes,
        shard_id: int,
        queue: int,
        offset: int,
        verdict: int,
        group: bytes | None = None,
    ) -> None:
        async with self._working(name, topic_id, shard_id) as (_, shard):
            await resolving.resolve(shard, queue, offset, Event(verdict), group)

    async def _cancel_key(self, name: str, topic_id: bytes, shard_id: int, key: bytes) -> int:
        async with self._working(name, topic_id, shard_id) as (topic, shard):
            return await resolving.cancel_key(shard, topic, key)

    async def _groups_in_doubt(self) -> list[int]:
        shards = [shard for shard, _ in self._couriers.values() if shard.takes_changes]
        return list({token for shard in shards for token in asking.tokens_in_doubt(shard)})

    async def _take_checks(
        self, group: bytes, limit: int, within: Sequence[Any] | None = None
    ) -> list[Held]:
        reach = Reach.carried(within)
        shards = [shard for shard, _ in self._couriers.values()]
        self._turn = (self._turn + 1) % max(1, len(shards))
        for shard in shards[self._turn :] + shards[: self._turn]:
            with suppress(RefusedError, DamageError):  # one shard's trouble stops no other
                if checks := await asking.take_checks(shard, self._topics, group, limit, reach):
                    return checks
        return []

    @asynccontextmanager
    async def _working(
        self, name: str, topic_id: bytes, shard_id: int
    ) -> AsyncIterator[tuple[Topic, Shard]]:
        topic = self._topics.require(name, topic_id)
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                yield topic, led_here(self._shards, shard_id)
        except OSError as error:  # which a TimeoutError is, too
            why = error.strerror or f"no answer within {_TIMEOUT_S} s"
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, f"{why}; try again") from None
