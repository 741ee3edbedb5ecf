"""Work on the offsets of all groups, which goes through their table in steps."""

import asyncio
import logging
import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.offsets.position import (
    DEFAULT_RETENTION,
    NO_POSITION,
    STEP_ROWS,
)
from siltmq._broker.groups.registry import Registry
from siltmq._broker.groups.store import durable
from siltmq._broker.topics.topic import Topic
from siltmq._kernels.commits import Commits
from siltmq._kernels.lag import LagSurvey, QueueBounds
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.policies import Policies
from siltmq._loop.turns import Turns

log = logging.getLogger(__name__)

_QUEUE_RANGE = struct.Struct("<QQ")


class OffsetSweeps:
    def __init__(self, groups: Registry, context: GroupContext, policies: Policies) -> None:
        self._groups = groups
        self._store = context.store
        self._topics = context.topics
        self._policies = policies

    async def forget_queues(self, ranges: Sequence[range]) -> None:
        await self._store.land_commits()
        doomed = b"".join(_QUEUE_RANGE.pack(*r) for r in sorted((r.start, r.stop) for r in ranges))
        walk = self._store.offsets.walk(STEP_ROWS)
        while self._groups.is_open and not walk.done:
            if records := self._store.offsets.removals(walk, doomed):
                await durable(self._store.write(records))
            await asyncio.sleep(0)

    async def survey_lags(
        self,
        ledgers: Iterable[Ledger],
        limit: int,
        is_wanted: Callable[[str], bool] | None,
    ) -> tuple[list[tuple[str, Topic, int]], dict[str, int]]:
        bounds = await bounds_of(ledgers)
        survey = LagSurvey(self._store.offsets, self._policies, bounds, limit, STEP_ROWS, is_wanted)
        every_step = Turns(1)
        while self._groups.is_open and survey.step():
            await every_step.step()
        lags, turns = [], Turns()
        for group_id, first_queue, lag in survey.result():
            if group_id in self._groups and (place := self._topics.locate(first_queue)):
                lags.append((group_id, place[0], lag))
            await turns.step()
        return lags, survey.by_tenant()

    async def clamp(self, ledgers: Iterable[Ledger], limit: Callable[[int], int | None]) -> None:
        offsets, bounds = self._store.offsets, await bounds_of(ledgers)
        lowered: defaultdict[str, Commits] = defaultdict(Commits)
        walk = offsets.walk(STEP_ROWS)
        while self._groups.is_open and not walk.done:
            for group_id, queue_id in bounds.overrun(offsets, walk):
                end = limit(queue_id)
                if end is None or not (place := self._topics.locate(queue_id)):
                    continue
                offset, _, metadata = offsets.get(group_id, queue_id) or NO_POSITION
                if offset > end:
                    lowered[group_id].add(place[0].name, place[1], end, -1, metadata)
            await asyncio.sleep(0)
        writes = []
        for group_id, commits in lowered.items():
            count = commits.route(self._topics.route_of, sys.maxsize)
            log.warning("group %r was past the end of %d queues", group_id, count)
            writes.append(self._store.commit(group_id, commits, DEFAULT_RETENTION))
        await durable(*writes)


async def bounds_of(ledgers: Iterable[Ledger]) -> QueueBounds:
    bounds, turns = QueueBounds(), Turns(1024)
    for ledger in ledgers:
        bounds.add(ledger)
        await turns.step()
    return bounds
