"""Counts what happens to messages, and tells the tracer once it is committed."""

import asyncio
import logging
from collections import Counter

from siltmq._broker.tracing import Step
from siltmq._broker.work.desk import Desk
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.worklist import EventKind, WorkEvent

log = logging.getLogger(__name__)

_QUIET_MS = 60_000
_STEPS = {
    EventKind.DELIVERED: Step.DELIVERED,
    EventKind.EXTENDED: Step.EXTENDED,
    EventKind.ACKNOWLEDGED: Step.ACKNOWLEDGED,
    EventKind.RETRIED: Step.RETRIED,
    EventKind.DEAD_LETTERED: Step.DEAD_LETTERED,
    EventKind.RESENT: Step.RESENT,
    EventKind.OUTLIVED: Step.DISCARDED,
}


class EventLog:
    def __init__(self, parts: WorkParts) -> None:
        self.totals = Counter[EventKind]()
        """In offsets."""
        self._parts = parts
        self._warned_ms = 0

    def take_from(self, desk: Desk) -> None:
        """Its changes have just been written."""
        events, desk.worklist.events = desk.worklist.events, []
        for event in events:
            self.totals[event.what] += event.end - event.start
            if event.what is EventKind.OUTLIVED:
                self._warn(desk, event)
        if events and self._parts.tracer.topics:
            soon = asyncio.get_running_loop().call_soon

            def settled(is_committed: bool) -> None:
                if is_committed:
                    soon(self._trace, desk, events)

            desk.shard.committed.when(desk.shard.log.end, settled)

    def _trace(self, desk: Desk, events: list[WorkEvent]) -> None:
        for event in events:
            self._parts.tracer.record(
                _STEPS[event.what],
                desk.source,
                event.start,
                event.end - event.start,
                group=desk.worklist.group,
                client=event.client.name or event.holder,
                host=event.client.host,
                attempt=event.deliveries,
                until_ms=event.until_ms,
                reason=event.reason,
                to=event.to,
            )

    def _warn(self, desk: Desk, event: WorkEvent) -> None:
        now_ms, found = self._parts.now_ms(), self._parts.topics.locate(desk.source)
        if found and now_ms >= self._warned_ms + _QUIET_MS:
            self._warned_ms = now_ms
            log.warning(
                "Offsets %d to %d of %s-%d were deleted before group %r was done with them",
                *(event.start, event.end - 1, found[0].name, found[1], desk.worklist.group),
            )
