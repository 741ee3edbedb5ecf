"""Groups' offsets, from any node. Those that nobody waits for are gathered into few writes."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from siltmq._broker.groups import Position
from siltmq._broker.groups.offsets.position import TopicPartition
from siltmq._broker.leaders import serve_as_coordinator
from siltmq._broker.limits.ceilings import TenantTally
from siltmq._broker.parts import Parts
from siltmq._broker.pulling.asking import ask_coordinator
from siltmq._broker.topics.topic import Topic
from siltmq._broker.work.places import place_of
from siltmq._errors import ErrorCode, RefusedError

log = logging.getLogger(__name__)

LAZY_S = 1.0
MAX_WAITING = 500_000
_LAST_WRITE_S = 2.0
_QUIET_S = 60.0
_OFFSETS_PER_CALL = 4096


@dataclass(slots=True)
class _Round:
    """What one write of a group's offsets takes."""

    offsets: dict[int, int] = field(default_factory=dict)
    """By queue, so that a topic which is made anew meanwhile gets none."""
    is_due: bool = False
    done: asyncio.Event = field(default_factory=asyncio.Event)
    refusal: RefusedError | None = None


class Positions:
    """A group's offsets are written in the order in which this node was given them."""

    def __init__(self, parts: Parts) -> None:
        self._topics = parts.topics
        self._groups = parts.groups
        self._leaders = leaders = parts.leaders
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[str, _Round] = {}
        self._waiting_count = 0
        self._tenants_counts = TenantTally()
        self._writing: dict[str, _Round] = {}
        self._writers: dict[str, asyncio.Task[None]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._warned_s = -_QUIET_S
        serve_as_coordinator(leaders, "store pulled offsets", self._store_here)
        serve_as_coordinator(leaders, "pulled offsets", self._tell_offsets)

    async def close(self) -> None:
        self._write_all()
        if writers := list(self._writers.values()):
            await asyncio.wait(writers, timeout=_LAST_WRITE_S)
            for writer in writers:
                writer.cancel()
            await asyncio.wait(writers)

    def note(
        self, group: str, topic: Topic, partition: int, offset: int, *, is_urgent: bool = False
    ) -> None:
        """It is written within `LAZY_S`, unless too many wait: clients repeat their offsets."""
        free = MAX_WAITING - self._waiting_count
        if self._topics.ceilings.has_room(self._tenants_counts, group, free):
            self._add(group, {place_of(topic, partition).queue: offset})
            if is_urgent:
                self._write_soon(group)
            elif not self._timer:
                self._timer = self._loop.call_later(LAZY_S, self._write_all)

    async def store(self, group: str, offsets: Mapping[TopicPartition, int]) -> None:
        """Durably, also while the group has members that pull. Raises RefusedError."""
        places = (place_of(self._topics.require(name), index) for name, index in offsets)
        self._add(group, {at.queue: n for at, n in zip(places, offsets.values(), strict=True)})
        await self.flush(group)

    async def flush(self, group: str) -> None:
        """Waits for all that this node was given. Raises RefusedError if the last was refused."""
        self._write_soon(group)
        if last := self._waiting.get(group) or self._writing.get(group):
            await last.done.wait()
            if last.refusal:
                raise RefusedError(last.refusal.code, str(last.refusal))

    async def fetch(
        self, group: str, topic: Topic | None = None, partition: int | None = None
    ) -> dict[TopicPartition, int]:
        """Those that it has, in one topic or in all. Raises RefusedError."""
        with suppress(RefusedError):
            await self.flush(group)
        name = topic.name if topic else None
        rows = await ask_coordinator(self._leaders, "pulled offsets", group, name, partition)
        return {(name, index): offset for name, index, offset in rows}

    def _add(self, group: str, offsets: Mapping[int, int]) -> None:
        waiting = self._waiting.get(group) or self._waiting.setdefault(group, _Round())
        before = len(waiting.offsets)
        waiting.offsets.update(offsets)
        self._count(group, len(waiting.offsets) - before)

    def _count(self, group: str, growth: int) -> None:
        if growth:
            self._waiting_count += growth
            self._tenants_counts.note(group, growth)

    def _write_all(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for group in self._waiting:
            self._write_soon(group)

    def _write_soon(self, group: str) -> None:
        if waiting := self._waiting.get(group):
            waiting.is_due = True
            if group not in self._writers:
                self._writers[group] = asyncio.create_task(self._write(group))

    async def _write(self, group: str) -> None:
        try:
            while group in self._waiting and self._waiting[group].is_due:
                self._writing[group] = taken = self._waiting.pop(group)
                self._count(group, -len(taken.offsets))
                await self._write_round(group, taken)
        finally:
            del self._writers[group]
            self._writing.pop(group, None)

    async def _write_round(self, group: str, taken: _Round) -> None:
        rows, taken.refusal = list(taken.offsets.items()), RefusedError(ErrorCode.REQUEST_TIMED_OUT)
        try:
            for first in range(0, len(rows), _OFFSETS_PER_CALL):
                some = rows[first : first + _OFFSETS_PER_CALL]
                await ask_coordinator(self._leaders, "store pulled offsets", group, some)
            taken.refusal = None
        except RefusedError as refusal:
            taken.refusal = refusal
            if self._loop.time() >= self._warned_s + _QUIET_S:
                self._warned_s = self._loop.time()
                log.warning("Offsets of group %r were not stored: %s", group, refusal)
        finally:
            taken.done.set()

    async def _store_here(self, group: str, rows: Sequence[tuple[int, int]]) -> None:
        found = ((self._topics.locate(queue), offset) for queue, offset in rows)
        positions = {(at[0].name, at[1]): Position(offset) for at, offset in found if at}
        await self._groups.offsets.commit_pulled(group, positions)

    async def _tell_offsets(
        self, group: str, name: str | None, partition: int | None
    ) -> list[tuple[str, int, int]]:
        self._groups.check_available()
        await self._groups.store.land_commits()
        wanted = None
        if name is not None:
            every = range(self._topics.require(name).partition_count)
            wanted = [(name, index) for index in (every if partition is None else [partition])]
        if not (rows := self._stored(group, wanted)):
            # A coordinator that has been replaced would send a consumer to the queue's end.
            await self._groups.confirm()
            rows = self._stored(group, wanted)
        return rows

    def _stored(
        self, group: str, wanted: Sequence[TopicPartition] | None
    ) -> list[tuple[str, int, int]]:
        return [
            (name, index, position.offset)
            for name, positions in self._groups.offsets.fetch(group, wanted).items()
            for index, position in positions.items()
            if position.offset >= 0
        ]
