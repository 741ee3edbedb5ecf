"""The entry point for everything about work queues."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from siltmq._broker.leaders import call_each
from siltmq._broker.spreading import all_of, spread
from siltmq._broker.upkeep.housekeeping import Job
from siltmq._broker.work import reporting
from siltmq._broker.work.burying import Burying
from siltmq._broker.work.desks import Desks
from siltmq._broker.work.events import EventLog
from siltmq._broker.work.leasing import Leasing
from siltmq._broker.work.origins import Origins
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.places import WorkPlace, locate, place_of, places_of
from siltmq._broker.work.receiving import Receiving
from siltmq._broker.work.renewing import Renewing
from siltmq._broker.work.resending import Resending
from siltmq._broker.work.rules import check_range
from siltmq._broker.work.runs import RunState
from siltmq._broker.work.settling import Settling
from siltmq._broker.work.values import Progress
from siltmq._broker.work.worklist import EventKind
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import ErrorCode, RefusedError, reason_for_client

_MAX_OFFSET = (1 << 63) - 1
_REFRESH_S = 5.0


class WorkFigures(NamedTuple):
    """Of the partitions that this node leads, in messages."""

    outstanding: dict[str, int]
    """By state."""
    totals: dict[str, int]
    """By what happened to them, since the start."""


class WorkQueues:
    def __init__(self, parts: WorkParts) -> None:
        self._parts = parts
        self._events = EventLog(parts)
        self._desks = desks = Desks(parts, self._events)
        self._origins = Origins(parts)
        self._reporter = reporting.Reporter(parts, desks)
        self._burying = Burying(parts, desks)
        leasing, resending = Leasing(parts, desks), Resending(parts, desks)
        settling = Settling(parts, desks, leasing)
        self._receiving = Receiving(parts, leasing, settling)
        self._renewing = Renewing(parts, settling)

        self.settings = parts.settings_of
        self.rules = parts.rules_of
        self.start_or = parts.start_or
        self.dead_letter_topic = parts.dead_letter_topic_of
        self.problems = self._burying.problems
        # On the partitions' leader
        self.acquire = leasing.acquire
        self.acknowledge = leasing.acknowledge
        self.release_all = leasing.release_all
        self.wait = leasing.wait
        # On any node, as are the methods below
        self.receive = self._receiving.receive
        self.settle = settling.settle
        self.give_back = settling.give_back
        self.topic_of_receipt = settling.topic_of
        self.tenure = self._renewing.tenure
        self.dead_letters = resending.dead_letters
        self.resend = resending.resend

    def jobs(self) -> list[Job]:
        return [(self._reporter.tend, reporting.INTERVAL_MS)]

    async def close(self) -> None:
        await self._renewing.close()
        self._desks.close()
        await self._burying.close()
        await self._receiving.close()

    def figures(self) -> WorkFigures:
        counts = Counter[RunState]()
        for desk in self._desks.all():
            if desk.worklist.outstanding.first is not None and desk.is_current:
                counts.update(desk.worklist.outstanding.counts)
        return WorkFigures(
            {state.name.lower(): counts[state] for state in RunState},
            {what.value: self._events.totals[what] for what in EventKind},
        )

    async def progress(self, group: str, topic: str | None = None) -> list[Progress]:
        """In the topics that it has used, apart from its dead-letter topic. Raises RefusedError."""
        topics, leaders = self._parts.topics, self._parts.leaders
        rows = await leaders.ask(COORDINATOR_SHARD, "work offsets", group, topic)
        known = [(locate(topics, row[0]), row) for row in rows if topics.has_queue(row[0])]
        items = [(place.shard_id, row) for place, row in known]
        answers = await spread(leaders, "work counts", items, group, patience_s=0)
        return [
            Progress(place.topic.name, place.partition, row[2])
            if isinstance(answer, RefusedError)
            else Progress(place.topic.name, place.partition, *answer)
            for (place, row), answer in zip(known, answers, strict=True)
        ]

    async def reset(self, group: str, topic: str, offsets: Mapping[int, int]) -> None:
        """Start these partitions afresh, without their leases and retries. Makes the group."""
        topics = self._parts.topics
        places = [place_of(topics.require(topic), partition) for partition in offsets]
        for offset in offsets.values():
            check_range("an offset", offset, 0, _MAX_OFFSET)
        # A leader begins only when it is next asked, and by then the end may have moved.
        items = [(each.shard_id, (each.queue, 0, offsets[each.partition])) for each in places]
        counts = all_of(await spread(self._parts.leaders, "work counts", items, group))
        rows = [(each.partition, start) for each, (start, *_) in zip(places, counts, strict=True)]
        await self._parts.leaders.ask(COORDINATOR_SHARD, "work reset", group, topic, rows)
        await self._recheck(group, places)

    async def forget(self, group: str, topic: str | None = None) -> None:
        """Its progress in one topic, or else the whole group. It must have no members."""
        topics = self._parts.topics
        await self._parts.leaders.ask(COORDINATOR_SHARD, "work forget", group, topic)
        if topic is None:
            await self.refresh(group)
        elif found := topics.get(topic):
            await self._recheck(group, places_of(found))

    async def refresh(self, group: str) -> None:
        """The group has been deleted. A node that is out of reach finds that out later."""
        nodes = [node.id for node in self._parts.nodes.alive()]
        await call_each(self._parts.leaders, nodes, "work refresh", group, timeout_s=_REFRESH_S)

    async def _recheck(self, group: str, places: list[WorkPlace]) -> None:
        items = [(place.shard_id, place.queue) for place in places]
        try:
            all_of(await spread(self._parts.leaders, "work recheck", items, group))
        except RefusedError as refusal:
            why = "the change is stored, and some leader will only learn of it later"
            reason = reason_for_client(refusal)
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, f"{why}: {reason}") from None
