"""Tells the coordinator how far groups have come, and drops the worklists that it has disowned."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from siltmq._broker.leaders import PATIENCE_S, led_here
from siltmq._broker.spreading import serve_spread
from siltmq._broker.work.desk import Desk
from siltmq._broker.work.desks import Desks
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.places import locate
from siltmq._broker.work.runs import RunState
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.shard import Shard

INTERVAL_MS = 2000
_ROUNDS_PER_FULL_ONE = 15
_ROWS_PER_CALL = 500
_CALLS_AT_ONCE = 16
_TIMEOUT_S = 5.0


class Reporter:
    def __init__(self, parts: WorkParts, desks: Desks) -> None:
        self._parts = parts
        self._desks = desks
        self._rounds = 0
        parts.leaders.serve("work refresh", self._refresh_group)
        serve_spread(parts.leaders, "work recheck", self._recheck)
        serve_spread(parts.leaders, "work counts", self._count)

    async def tend(self) -> None:
        """Those that have moved are reported in every round, and all of them now and then."""
        await self._desks.load_all()
        self._rounds += 1
        is_full, turns = self._rounds % _ROUNDS_PER_FULL_ONE == 0, Turns(1024)
        by_group = defaultdict[str, list[Desk]](list)
        for desk in self._desks.all():
            if is_full or desk.worklist.start_offset != desk.reported_offset:
                by_group[desk.worklist.group].append(desk)
            await turns.step()
        await run_bounded(lambda each: self._report(*each, 0), by_group.items(), _CALLS_AT_ONCE)

    async def _refresh_group(self, group: str) -> None:
        await self._desks.load_all()
        desks = [desk for desk in self._desks.all() if desk.worklist.group == group]
        await self._doubt(group, desks)
        await run_bounded(_make_durable, {desk.shard for desk in desks}, _CALLS_AT_ONCE)

    async def _recheck(self, queues: Sequence[int], group: str) -> list[RefusedError | None]:
        """Where it answers None, the old worklist has gone for good."""
        parts, found = self._parts, [self._find(group, queue) for queue in queues]
        shards = {
            led_here(parts.shards, locate(parts.topics, queue).shard_id)
            for queue, each in zip(queues, found, strict=True)
            if not isinstance(each, RefusedError)
        }
        await self._doubt(group, [each for each in found if isinstance(each, Desk)])
        await run_bounded(_make_durable, shards, _CALLS_AT_ONCE)
        return [_why_unchecked(each) for each in found]

    async def _doubt(self, group: str, desks: list[Desk]) -> None:
        """If they can't be reported now, they are at their next use, or in the next round."""
        self._desks.resets += 1
        for desk in desks:
            desk.is_checked, desk.reported_offset = False, -1
        await self._report(group, desks, PATIENCE_S)

    def _find(self, group: str, queue: int) -> Desk | RefusedError | None:
        try:
            return self._desks.find(group, locate(self._parts.topics, queue))
        except RefusedError as refusal:
            return refusal

    async def _report(self, group: str, desks: list[Desk], patience_s: float) -> None:
        for first in range(0, len(desks), _ROWS_PER_CALL):
            rules, page = self._parts.rules_of(group), []
            for desk in desks[first : first + _ROWS_PER_CALL]:
                with suppress(RefusedError):
                    desk.check_writable()
                    desk.advance(rules)  # retention may have passed it
                    page.append(desk)
            await asyncio.sleep(0)
            offsets = {desk: desk.worklist.start_offset for desk in page}
            refused = await self._desks.commit(page, rules)
            if not (page := [desk for desk in page if desk not in refused]):
                continue
            rows = [(d.worklist.queue, d.worklist.generation, offsets[d]) for d in page]
            standing = await self._parts.leaders.ask(
                *(COORDINATOR_SHARD, "work report", group, rows),
                patience_s=patience_s,
                timeout_s=_TIMEOUT_S,
            )
            for desk, stands in zip(page, standing, strict=True):
                if stands:
                    desk.reported_offset = offsets[desk]
                else:
                    self._desks.resets += 1
                    self._desks.drop(desk)

    async def _count(
        self, rows: Sequence[tuple[int, int, int]], group: str
    ) -> list[tuple[int, ...] | RefusedError]:
        """For a queue, its generation and its stored offset: the numbers of `Progress`."""
        answers, turns = list[tuple[int, ...] | RefusedError](), Turns()
        for queue, generation, offset in rows:
            await turns.step()
            if isinstance(desk := self._find(group, queue), RefusedError):
                answers.append(desk)
                continue
            place = locate(self._parts.topics, queue)
            first, end = led_here(self._parts.shards, place.shard_id).ledger.bounds(place.source)
            start = following = min(offset, end)
            counts = [0] * len(RunState)
            if desk and desk.worklist.generation == generation:
                start, following = desk.worklist.start_offset, desk.worklist.next_offset
                counts = [desk.worklist.outstanding.counts[state] for state in RunState]
            answers.append((max(start, first), max(following, first), end, *counts))
        return answers


async def _make_durable(shard: Shard) -> None:
    """The mark also shows that this node still leads."""
    shard.change(FrameKind.MARK)
    await shard.sync()


def _why_unchecked(found: Desk | RefusedError | None) -> RefusedError | None:
    if not isinstance(found, Desk):
        return found
    if found.is_closed or found.reported_offset >= 0:
        return None
    return RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "the partition takes no writes for now")
