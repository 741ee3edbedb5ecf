"""Compares groups' offsets with the ends of their queues."""

import asyncio
import logging
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable

from siltmq.broker.groups.ledger import Ledger, durable
from siltmq.broker.groups.offsets import DEFAULT_RETENTION, NO_POSITION, STEP_ROWS
from siltmq.broker.groups.registry import Registry
from siltmq.broker.topic import Topic
from siltmq.broker.topics import Topics
from siltmq.kernels.commits import Commits
from siltmq.kernels.lag import LagSurvey, QueueBounds
from siltmq.kernels.ledger import Ledger as QueueLedger
from siltmq.kernels.policies import Policies
from siltmq.turns import Turns

log = logging.getLogger(__name__)


class QueueEnds:
    def __init__(self, groups: Registry, ledger: Ledger, topics: Topics) -> None:
        self._groups = groups
        self._ledger = ledger
        self._topics = topics

    async def largest_lags(
        self, ledgers: Iterable[QueueLedger], policies: Policies, limit: int
    ) -> list[tuple[str, Topic, int]]:
        bounds = await _bounds_of(ledgers)
        survey = LagSurvey(self._ledger.offsets, policies, bounds, limit, STEP_ROWS)
        every_step = Turns(1)
        while self._groups.is_open and survey.step():
            await every_step.step()
        lags, turns = [], Turns()
        for group_id, first_queue, lag in survey.result():
            if group_id in self._groups and (place := self._topics.locate(first_queue)):
                lags.append((group_id, place[0], lag))
            await turns.step()
        return lags

    async def clamp(
        self, ledgers: Iterable[QueueLedger], limit: Callable[[int], int | None]
    ) -> None:
        offsets, bounds = self._ledger.offsets, await _bounds_of(ledgers)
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
            writes.append(self._ledger.commit(group_id, commits, DEFAULT_RETENTION))
        await durable(*writes)


async def _bounds_of(ledgers: Iterable[QueueLedger]) -> QueueBounds:
    bounds, turns = QueueBounds(), Turns(1024)
    for ledger in ledgers:
        bounds.add(ledger)
        await turns.step()
    return bounds
