"""Finds where messages are set aside: the topics that hold some back, and groups' dead letters."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from heapq import nlargest
from typing import Any

from siltmq._broker.access.caller import Caller, Resource
from siltmq._broker.access.names import qualify, strip
from siltmq._broker.groups.offsets.bookmarks import SHARE
from siltmq._broker.inventory.asking import Sight, ask_nodes, covers_all_shards, led_shards
from siltmq._broker.inventory.groups import (
    GROUP_WORK,
    SCANS_AT_ONCE,
    serve_confirmed,
    shown_groups,
)
from siltmq._broker.inventory.paging import DEFAULT_LIMIT, MAX_LIMIT, MAX_RANKS, check_limit
from siltmq._broker.inventory.shared_scans import Scanned, SharedScans
from siltmq._broker.inventory.surveying import Surveyor
from siltmq._broker.inventory.values import DeadLetterList, DeadLetterRow, HeldList, HeldRow
from siltmq._broker.limits.seats import Seats
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import COORDINATOR_SHARD, LocalShards
from siltmq._errors import RefusedError
from siltmq._kernels.route import Route
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._storage.holding.parcel import Kind
from siltmq._storage.shard import Shard

_KINDS = Kind.DELAYED, Kind.HALF, Kind.PARKED
_CALLS_AT_ONCE = 16
_TALLY_WORK = 4

_Held = list[tuple[str, list[int]]]
_Letters = tuple[list[tuple[int, str, str, str]], bool]


class SetAside:
    """All calls raise RefusedError."""

    def __init__(self, parts: Parts, shards: LocalShards, surveyor: Surveyor) -> None:
        self._parts = parts
        self._shards = shards
        self._surveyor = surveyor
        self._held_scans = SharedScans[_Held]()
        self._letter_scans = SharedScans[_Letters]()
        self._seats = Seats(SCANS_AT_ONCE)
        parts.leaders.serve("held by topic", self._held_here)
        serve_confirmed(parts, "dead letters by group", self._dead_letters_here)

    async def held(self, caller: Caller, *, limit: int = DEFAULT_LIMIT) -> HeldList:
        """The topics with the most delayed and half messages."""
        check_limit(limit)
        answers = await ask_nodes(self._parts, "held by topic", Sight.of(caller, Resource.TOPIC))
        sums, led, turns = defaultdict[str, Counter[int]](Counter), set[int](), Turns(256)
        for rows, shard_ids in answers.values():
            led.update(shard_ids)
            for name, counts in rows:
                sums[name].update(dict(zip(_KINDS, counts, strict=True)))
                await turns.step()
        names = nlargest(limit, sorted(sums), key=lambda name: sums[name].total())
        found = ((name, [sums[name][kind] for kind in _KINDS]) for name in names)
        return HeldList(
            topics=[HeldRow(topic=t, delayed=d, half=h, parked=p) for t, (d, h, p) in found],
            is_complete=covers_all_shards(self._parts, led),
        )

    async def dead_letters(self, caller: Caller, *, limit: int = DEFAULT_LIMIT) -> DeadLetterList:
        """The groups with the most, if the caller may describe their dead-letter topics too."""
        check_limit(limit)
        sights = Sight.of(caller, Resource.GROUP), Sight.of(caller, Resource.TOPIC)
        told, is_complete = await self._parts.leaders.ask(
            COORDINATOR_SHARD, "dead letters by group", *sights, limit
        )
        rows = [DeadLetterRow(group=g, type=k, topic=t, count=count) for count, g, k, t in told]
        return DeadLetterList(groups=rows, is_complete=is_complete)

    async def _held_here(self, carried: Sequence[Any]) -> tuple[_Held, list[int]]:
        sight, shards = Sight.carried(carried), led_shards(self._shards)
        led, scan = [shard.id for shard in shards], partial(self._count_held, sight, shards)
        return await self._held_scans.result((sight, *led), scan), led

    async def _count_held(self, sight: Sight, shards: list[Shard]) -> Scanned[_Held]:
        sums, work, turns = dict[str, list[int]](), 0, Turns(256)
        for shard in shards:
            tallies = shard.state.buckets.tallies
            work += _TALLY_WORK * len(tallies)
            for first_queue, kind in list(tallies):
                found = self._parts.catalog.routes.locate(first_queue)
                count = tallies.get((first_queue, kind), 0)
                if count and kind in _KINDS and found and sight.shows(found[0].name):
                    sums.setdefault(strip(found[0].name), [0, 0, 0])[kind] += count
                await turns.step()
            await turns.step()
        most, rows = list[tuple[str, list[int]]](), list(sums.items())
        for first in range(0, len(rows), MAX_RANKS):
            some = most + rows[first : first + MAX_RANKS]
            most = sorted(some, key=lambda row: -sum(row[1]))[:MAX_RANKS]
            await turns.step(MAX_RANKS)
        return Scanned(most, work)

    async def _dead_letters_here(
        self, group_sight: Sequence[Any], topic_sight: Sequence[Any], limit: int
    ) -> _Letters:
        groups, topics = Sight.carried(group_sight), Sight.carried(topic_sight)

        async def scan() -> Scanned[_Letters]:
            async with self._seats.taken_for(qualify(groups.tenant, "")):
                return await self._count_letters(groups, topics, limit)

        def has_no_deleted(letters: _Letters) -> bool:
            return all(self._parts.groups.find(qualify(groups.tenant, r[1])) for r in letters[0])

        return await self._letter_scans.result((groups, topics, limit), scan, has_no_deleted)

    async def _count_letters(self, groups: Sight, topics: Sight, limit: int) -> Scanned[_Letters]:
        parts, work, turns = self._parts, len(self._parts.groups), Turns()
        candidates: list[tuple[str, Route]] = []
        async for group_id in shown_groups(parts, groups):
            work += GROUP_WORK
            route = parts.topics.route_of(parts.work.dead_letter_topic(group_id))
            if route is not None and topics.shows(route.name):
                candidates.append((group_id, route))
            await turns.step()
        best, is_complete = list[tuple[int, str, str, str]](), True

        async def count(candidate: tuple[str, Route]) -> None:
            group_id, route = candidate
            left = sums[route.first_queue].messages
            if left <= to_beat or (group := parts.groups.find(group_id)) is None:
                return
            if group.type == SHARE:
                left = await self._not_resent(group_id, route.name, left)
            if left:
                best.append((left, strip(group_id), group.type, strip(route.name)))

        for first in range(0, len(candidates), MAX_LIMIT):
            some = candidates[first : first + MAX_LIMIT]
            sums, are_whole = await self._surveyor.sum_topics([route for _, route in some])
            is_complete &= are_whole
            to_beat = best[-1][0] if len(best) == limit else 0
            await run_bounded(count, some, _CALLS_AT_ONCE)
            best = sorted(best, key=lambda row: (-row[0], row[1]))[:limit]
        return Scanned((best, is_complete), work)

    async def _not_resent(self, group_id: str, topic: str, messages: int) -> int:
        """Of the topic's messages. The group has no progress there until it has looked at them."""
        with suppress(RefusedError):
            progress = await self._parts.work.progress(group_id, topic)
            if progress and all(each.lag >= 0 for each in progress):
                return sum(each.lag for each in progress)
        return messages
