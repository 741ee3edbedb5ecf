"""Rates for mqadmin: this node's messages in and out, and what each group has pulled from it."""

import asyncio
from collections import OrderedDict, deque
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from siltmq._broker.core import BrokerCore
from siltmq._config.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from siltmq._errors import RefusedError
from siltmq._rocketmq.remoting.node.lanes import Lane

SAMPLE_MS = 10 * SECOND_MS
# Each is a span and the step in which it moves.
_WINDOWS_MS = (MINUTE_MS, SAMPLE_MS), (HOUR_MS, 10 * MINUTE_MS), (DAY_MS, HOUR_MS)
_MAX_METERS = 4096
_MAX_POSITIONS = 65_536
_PEER_TIMEOUT_S = 2.0


class Meter:
    """Counts by the minute, hour and day. The oldest step of each may be left out."""

    __slots__ = "_marks", "_next_mark_ms", "total"

    def __init__(self) -> None:
        self.total = self._next_mark_ms = 0
        self._marks = [
            deque[tuple[int, int]](maxlen=span // step + 1) for span, step in _WINDOWS_MS
        ]

    def add(self, now_ms: int, count: int) -> None:
        if now_ms >= self._next_mark_ms:
            self._mark(now_ms)
        self.total += count

    def count(self, now_ms: int, span_ms: int) -> int:
        marks = next(
            m for m, (most, _) in zip(self._marks, _WINDOWS_MS, strict=True) if span_ms <= most
        )
        return next((self.total - total for at_ms, total in marks if at_ms > now_ms - span_ms), 0)

    def _mark(self, now_ms: int) -> None:
        next_ms = []
        for marks, (_, step_ms) in zip(self._marks, _WINDOWS_MS, strict=True):
            if not marks or now_ms - marks[-1][0] >= step_ms:
                marks.append((now_ms, self.total))
            next_ms.append(marks[-1][0] + step_ms)
        self._next_mark_ms = min(next_ms)


class Flow:
    """Of one of the node's counters, which is sampled."""

    def __init__(self, total: int) -> None:
        self._totals = deque([total], maxlen=10 * MINUTE_MS // SAMPLE_MS + 1)
        self.at_last_midnight = self.at_midnight_before = total

    def sample(self, total: int, is_new_day: bool) -> None:
        self._totals.append(total)
        if is_new_day:
            self.at_midnight_before, self.at_last_midnight = self.at_last_midnight, total

    def per_second(self, span_ms: int) -> float:
        """Over less, soon after the start."""
        steps = min(span_ms // SAMPLE_MS, len(self._totals) - 1)
        count = self._totals[-1] - self._totals[-1 - steps]
        return count * SECOND_MS / (steps * SAMPLE_MS) if steps else 0.0


class Pulled(NamedTuple):
    """By one group, from all nodes."""

    last_minute: dict[str, int]
    """Messages by topic."""
    next_offsets: dict[tuple[str, int], int]


class Meters:
    """The groups and queues that have been idle longest are forgotten first."""

    def __init__(self, core: BrokerCore) -> None:
        self._core = core
        self._clock = core.clock
        self.started_ms = self._clock()
        self.received, self.delivered = map(Flow, core.message_counts())
        self._meters = OrderedDict[tuple[str, str, Lane], Meter]()
        self._positions = OrderedDict[tuple[str, str, int], tuple[int, int]]()
        self._day = self._today()
        self._loop = asyncio.get_running_loop()
        self._timer = self._loop.call_later(SAMPLE_MS / SECOND_MS, self._sample)
        core.leaders.serve("rocketmq pulled", self._tell_pulled)

    def close(self) -> None:
        self._timer.cancel()

    def note_pull(
        self, group: str, topic: str, lane: Lane, partition: int, count: int, next_offset: int
    ) -> None:
        now_ms = self._clock()
        meter = self._meters.pop((group, topic, lane), None) or Meter()
        meter.add(now_ms, count)
        self._meters[group, topic, lane] = meter
        self._positions.pop((group, topic, partition), None)
        self._positions[group, topic, partition] = now_ms, next_offset
        if len(self._meters) > _MAX_METERS:
            self._meters.popitem(last=False)
        if len(self._positions) > _MAX_POSITIONS:
            self._positions.popitem(last=False)

    def pulled_here(self, group: str, topic: str, lane: Lane, span_ms: int) -> int:
        meter = self._meters.get((group, topic, lane))
        return meter.count(self._clock(), span_ms) if meter else 0

    async def pulled(self, group: str) -> Pulled:
        """Without the nodes that are out of reach."""
        last_minute: dict[str, int] = {}
        positions: list[tuple[int, str, int, int]] = []

        async def ask(node: int) -> None:
            with suppress(RefusedError):
                counts, told = await self._core.leaders.call(
                    node, "rocketmq pulled", group, timeout_s=_PEER_TIMEOUT_S
                )
                positions.extend(map(tuple, told))
                for topic, count in counts:
                    last_minute[topic] = last_minute.get(topic, 0) + count

        await asyncio.gather(*(ask(node.id) for node in self._core.nodes.alive() if node.rocketmq))
        latest = {(topic, partition): offset for _, topic, partition, offset in sorted(positions)}
        return Pulled(last_minute, latest)

    async def _tell_pulled(
        self, group: str
    ) -> tuple[list[tuple[str, int]], list[tuple[int, str, int, int]]]:
        now_ms = self._clock()
        counts = [
            (key[1], meter.count(now_ms, MINUTE_MS))
            for key, meter in self._meters.items()
            if key[0] == group
        ]
        positions = [
            (at_ms, topic, partition, offset)
            for (puller, topic, partition), (at_ms, offset) in self._positions.items()
            if puller == group
        ]
        return counts, positions

    def _sample(self) -> None:
        self._timer = self._loop.call_later(SAMPLE_MS / SECOND_MS, self._sample)
        before, self._day = self._day, self._today()
        totals = self._core.message_counts()
        for flow, total in zip((self.received, self.delivered), totals, strict=True):
            flow.sample(total, self._day != before)

    def _today(self) -> date:
        return date.fromtimestamp(self._clock() / SECOND_MS)
