"""Moves dying messages to their group's dead-letter topic, and only then marks them done."""

import asyncio
import logging

from siltmq._broker.limits.seats import Seats
from siltmq._broker.topics.topic import Topic
from siltmq._broker.work.desk import Desk
from siltmq._broker.work.desks import Desks
from siltmq._broker.work.letters import Death, open_dead_letters, read_letter, write_letter
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.places import locate
from siltmq._broker.work.runs import Run, RunState
from siltmq._broker.work.stored import OffsetReader
from siltmq._errors import RefusedError
from siltmq._records.batch import HEADER_BYTES, NewRecord, most_bytes_of

log = logging.getLogger(__name__)

_STEP_OFFSETS = 200
_STEP_BYTES = 512 << 10
_AT_ONCE = 16
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 8.0
_MAX_PROBLEMS = 10


class Burying:
    def __init__(self, parts: WorkParts, desks: Desks) -> None:
        self._parts = parts
        self._desks = desks
        self._tasks: dict[Desk, asyncio.Task[None]] = {}
        self._obstacles: dict[Desk, str] = {}
        self._seats = Seats(_AT_ONCE)
        desks.on_dying = self._start

    def problems(self) -> list[str]:
        return sorted(set(self._obstacles.values()))[:_MAX_PROBLEMS]

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, desk: Desk) -> None:
        if desk not in self._tasks:
            self._tasks[desk] = asyncio.create_task(self._bury_all(desk))

    async def _bury_all(self, desk: Desk) -> None:
        retry_s = _FIRST_RETRY_S
        try:
            while desk.is_current and desk.worklist.outstanding.counts[RunState.DYING]:
                try:
                    async with self._seats.taken_for(desk.worklist.group):
                        await self._bury_some(desk)
                    retry_s = _FIRST_RETRY_S
                    self._obstacles.pop(desk, None)
                except RefusedError as refusal:
                    if retry_s == _LAST_RETRY_S:
                        self._complain(desk, refusal)
                    await asyncio.sleep(retry_s)
                    retry_s = min(2 * retry_s, _LAST_RETRY_S)
        finally:
            del self._tasks[desk]
            self._obstacles.pop(desk, None)

    def _complain(self, desk: Desk, refusal: RefusedError) -> None:
        group = desk.worklist.group
        topic = self._parts.dead_letter_topic_of(group)
        problem = f"the dead letters of group {group!r} can't be stored in {topic}: {refusal}"
        if problem not in self._obstacles.values():
            log.warning("%s", problem)
        self._obstacles[desk] = problem

    async def _bury_some(self, desk: Desk) -> None:
        parts, worklist = self._parts, desk.worklist
        rules, place = parts.rules_of(worklist.group), locate(parts.topics, worklist.queue)
        desk.check_writable()
        dying = worklist.dying(_STEP_OFFSETS)
        # Or a leader that has been replaced could bury what its heir has seen acknowledged.
        if refused := await self._desks.commit([desk], rules):
            raise refused[desk]
        topic = await open_dead_letters(parts.topics, parts.dead_letter_topic_of(worklist.group))
        letters, buried = await self._write_letters(desk, dying, topic)
        partition, offset = place.partition % topic.partition_count, 0
        if letters:
            offset = await parts.sender.send(topic, partition, letters, is_moved=True)
        desk.check_current()
        desk.advance(rules)
        queue = topic.queue_id(partition) or 0
        for run, end, originals in buried:
            places = [(queue, offset + index) for index in range(len(originals))]
            worklist.bury(run, end, zip(originals, places, strict=True))
            offset += len(originals)
        self._desks.save([desk], rules)

    async def _write_letters(
        self, desk: Desk, dying: list[Run], topic: Topic
    ) -> tuple[list[NewRecord], list[tuple[Run, int, list[int]]]]:
        """One batch of them. And for each run, how far they cover it and with which offsets."""
        parts, group = self._parts, desk.worklist.group
        place, reader = (
            locate(parts.topics, desk.worklist.queue),
            OffsetReader(desk.shard, desk.source),
        )
        is_copy = parts.settings_of(group).dead_letter_copies_record
        room_bytes = min(_STEP_BYTES, topic.settings.max_message_bytes) - HEADER_BYTES
        letters, buried = list[NewRecord](), list[tuple[Run, int, list[int]]]()
        for run in dying:
            offset, originals = run.start, list[int]()
            while message := await reader.first(offset, run.end):
                origin = place.topic.name, place.partition, message.offset
                identity = str(place.topic.id), message.timestamp
                death = Death(*origin, group, run.deliveries, run.text, *identity)
                letter = write_letter(message, death, parts.now_ms(), is_copy=is_copy)
                if topic.id == place.topic.id and read_letter(message, place.partition):
                    letter = NewRecord(parts.now_ms(), *message[2:])  # it keeps its first origin
                if (room_bytes := room_bytes - most_bytes_of(letter)) < 0 and letters:
                    return letters, buried + ([(run, offset, originals)] if originals else [])
                letters.append(letter)
                originals.append(message.offset)
                offset = message.offset + 1
            buried.append((run, run.end, originals))
        return letters, buried
