"""Lists a group's dead letters, and gives them back to that group alone.

The group's own worklist on its dead-letter topic says which have been sent back already.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from siltmq._broker.access.names import beside, strip
from siltmq._broker.access.producer_groups import HALF_GROUP_HEADER
from siltmq._broker.access.reach import Reach
from siltmq._broker.spreading import serve_spread, spread
from siltmq._broker.topics.topic import Topic
from siltmq._broker.tracing import Step
from siltmq._broker.work.desk import Desk
from siltmq._broker.work.desks import Desks
from siltmq._broker.work.letters import Letter, read_letter
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.picking import hash_key
from siltmq._broker.work.places import WorkPlace, locate, place_of, places_of
from siltmq._broker.work.rules import MAX_MESSAGES, check_range
from siltmq._broker.work.stored import OffsetReader
from siltmq._broker.work.values import DeadLetter, Headers, Opening, Resent
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._records.batch import Batch, NewRecord, build_messages, most_bytes_of
from siltmq._storage.reading.filtering import matching_offsets

_STEP_RECORDS = 200
_STEP_BYTES = 4 << 20
_MAX_LISTED_BYTES = 16 << 20
_NO_END = 1 << 62
_LASTING = (
    ErrorCode.INVALID_TOPIC_EXCEPTION,
    ErrorCode.MESSAGE_TOO_LARGE,
    ErrorCode.INVALID_RECORD,
)
_ID = re.compile(r"(\d{1,9})-(\d{1,18})", re.ASCII)


class _Fate(IntEnum):
    RESENT = 0
    REPUBLISHED = 1
    MISSING = 2
    POSTPONED = 3


class Resending:
    def __init__(self, parts: WorkParts, desks: Desks) -> None:
        self._parts = parts
        self._desks = desks
        parts.leaders.serve("work letters", self._list_here)
        parts.leaders.serve("work resend", self._resend_here)
        serve_spread(parts.leaders, "work rearm", self._rearm_here)

    async def dead_letters(
        self, group: str, limit: int = 100, after: str | None = None
    ) -> list[DeadLetter]:
        """Those that have not been resent, in the order of their ids, from the one `after` on."""
        check_range("the limit", limit, 1, MAX_MESSAGES)
        first_partition, last_offset = (0, -1) if after is None else _parse_id(after)
        found, size_bytes = list[DeadLetter](), 0
        for place in self._places(group)[first_partition:]:
            offset, end = last_offset + 1 if place.partition == first_partition else 0, _NO_END
            while offset < end and len(found) < limit and size_bytes < _MAX_LISTED_BYTES:
                rows, offset, end = await self._ask(place, "work letters", group, offset, end)
                for each in map(DeadLetter._make, rows):
                    found.append(each._replace(headers=list(each.headers)))
                    size_bytes += len(each.value or b"")
        return found[:limit]

    async def resend(
        self,
        group: str,
        ids: Sequence[str] | None = None,
        *,
        republish: bool = False,
        readable: Reach | None = None,
        writable: Reach | None = None,
    ) -> Resent:
        """All that are there now, or those with these ids. Each is resent once.

        If an original is gone, `republish` appends the letter to its topic, for all groups.
        A letter stays unless its topic is `readable`, and for a copy its source `writable`.
        """
        check_range("the number of ids", len(ids or ()), 0, MAX_MESSAGES)
        chosen = defaultdict[int, list[int]](list)
        for partition, offset in sorted(set(map(_parse_id, ids or ()))):
            chosen[partition].append(offset)
        totals = [0] * len(_Fate)
        for place in self._places(group):
            offsets = None if ids is None else chosen[place.partition]
            offset, end = 0, _NO_END
            while offset < end and offsets != [] and not totals[_Fate.POSTPONED]:
                arguments = group, offset, end, offsets, republish, readable, writable
                fates, offset, end = await self._ask(place, "work resend", *arguments)
                for fate in fates:
                    totals[fate] += 1
        resent, republished, missing, postponed = totals
        return Resent(resent, republished, missing, is_complete=not postponed)

    def _places(self, group: str) -> list[WorkPlace]:
        topics = self._parts.topics
        topic = topics.get(self._parts.dead_letter_topic_of(group))
        return places_of(topic) if topic else []

    async def _ask(self, place: WorkPlace, name: str, *arguments: object) -> Any:
        return await self._parts.leaders.ask(place.shard_id, name, place.queue, *arguments)

    # On the leader of a dead-letter topic. Each call also returns where to go on, and the end.

    async def _list_here(
        self, queue: int, group: str, offset: int, end: int
    ) -> tuple[list[DeadLetter], int, int]:
        desk, place = await self._open(group, queue)
        end = min(end, desk.shard.ledger.bounds(desk.source)[1])
        found, offset = await self._read(desk, place, offset, end, None)
        return [letter.shown for _, letter in found if letter.group == strip(group)], offset, end

    async def _resend_here(
        self,
        queue: int,
        group: str,
        offset: int,
        end: int,
        chosen: Sequence[int] | None,
        republish: bool,
        readable: Sequence[Any] | None = None,
        writable: Sequence[Any] | None = None,
    ) -> tuple[list[_Fate], int, int]:
        desk, place = await self._open(group, queue)
        rules, end = self._parts.rules_of(group), min(end, desk.shard.ledger.bounds(desk.source)[1])
        async with desk.picking:
            desk.check_writable()
            found, offset = await self._read(desk, place, offset, end, chosen)
            own = {at: letter for at, letter in found if letter.group == strip(group)}
            reaches = (Reach.carried(each) for each in (readable, writable))
            fates = await self._send_back(group, list(own.values()), republish, *reaches)
            kept = {at for at, fate in zip(own, fates, strict=True) if fate >= _Fate.MISSING}
            for at, _ in found:
                if at not in kept:
                    desk.worklist.pass_over(at, at + 1)
            if refused := await self._desks.commit([desk], rules):
                why = (
                    f"some were resent and may be listed still: {reason_for_client(refused[desk])}"
                )
                raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, why)
        return fates, offset, end

    async def _open(self, group: str, queue: int) -> tuple[Desk, WorkPlace]:
        place = locate(self._parts.topics, queue)
        opening = Opening(start=self._parts.start_or(group))
        (desk,) = await self._desks.open(group, [place], opening)
        if isinstance(desk, RefusedError):
            raise desk
        return desk, place

    async def _read(
        self, desk: Desk, place: WorkPlace, offset: int, end: int, chosen: Sequence[int] | None
    ) -> tuple[list[tuple[int, Letter]], int]:
        """Some letters that are not done, each after its offset, and where to go on."""
        reader, found, size_bytes = (
            OffsetReader(desk.shard, desk.source),
            list[tuple[int, Letter]](),
            0,
        )
        for _ in range(_STEP_RECORDS):
            offset = desk.worklist.first_undone(offset)
            if chosen is not None:
                index = bisect_left(chosen, offset)
                offset = chosen[index] if index < len(chosen) else end
            if not (stored := await reader.first(offset, end)):
                return found, end
            at, offset = stored.offset, stored.offset + 1
            is_wanted = desk.worklist.first_undone(at) == at and (chosen is None or at in chosen)
            if is_wanted and (letter := read_letter(stored, place.partition)):
                found.append((at, letter))
            if (size_bytes := size_bytes + most_bytes_of(stored)) >= _STEP_BYTES:
                break
        return found, offset

    async def _send_back(
        self, group: str, letters: list[Letter], republish: bool, readable: Reach, writable: Reach
    ) -> list[_Fate]:
        topics, fates = self._parts.topics, [_Fate.MISSING] * len(letters)
        items = dict[int, tuple[int, object]]()
        for index, (shown, _, topic_id, timestamp, _) in enumerate(letters):
            topic = topics.get(beside(group, shown.topic)) if readable.covers(shown.topic) else None
            if topic and str(topic.id) == topic_id and 0 <= shown.partition < topic.partition_count:
                place = place_of(topic, shown.partition)
                items[index] = place.shard_id, (place.queue, shown.offset, timestamp)
        answers = await spread(self._parts.leaders, "work rearm", list(items.values()), group)
        for index, answer in zip(items, answers, strict=True):
            fates[index] = _Fate.POSTPONED if isinstance(answer, RefusedError) else _Fate(answer)
        for index, letter in enumerate(letters):
            if republish and fates[index] is _Fate.MISSING and readable.covers(letter.shown.topic):
                fates[index] = await self._republish(group, letter, writable)
        return fates

    async def _republish(self, group: str, letter: Letter, writable: Reach) -> _Fate:
        parts, shown = self._parts, letter.shown
        if not (letter.is_copy and (topic := parts.topics.get(beside(group, shown.topic)))):
            return _Fate.MISSING
        if not (writable.covers(strip(topic.source.name)) and await _shows(topic, shown.headers)):
            return _Fate.MISSING
        if topic.source.settings.delay_enable and HALF_GROUP_HEADER in dict(shown.headers):
            return _Fate.MISSING  # it would become a half message, of a group that anybody named
        record = NewRecord(parts.now_ms(), shown.key, shown.value, shown.headers)
        partition = shown.partition % topic.partition_count
        try:
            offset = await parts.sender.send(topic.source, partition, [record])
        except RefusedError as refusal:
            return _Fate.MISSING if refusal.code in _LASTING else _Fate.POSTPONED
        if parts.tracer.topics and (places := self._places(group)):
            (index, at), to = _parse_id(shown.id), (topic.source_place(partition)[1], offset)
            parts.tracer.record(Step.RESENT, places[index].queue, at, group=group, to=to)
        return _Fate.REPUBLISHED

    # On the leader of the originals

    async def _rearm_here(
        self, originals: Sequence[tuple[int, int, int]], group: str
    ) -> list[_Fate | RefusedError]:
        """Each is a queue, an offset, and the timestamp that the message there must have."""
        rules, outcomes = self._parts.rules_of(group), list[Desk | _Fate | RefusedError]()
        opened = dict[int, tuple[Desk, WorkPlace, OffsetReader]]()
        for queue, offset, timestamp in originals:
            try:
                if queue not in opened:
                    desk, place = await self._open(group, queue)
                    opened[queue] = desk, place, OffsetReader(desk.shard, desk.source)
                desk, place, reader = opened[queue]
                stored = await reader.first(offset, offset + 1)
                # A letter may be forged, and what is delivered again is not filtered again.
                if stored and not await _shows(place.topic, stored.headers):
                    stored = None
                desk.check_writable()
            except RefusedError as refusal:
                outcomes.append(refusal)
                continue
            if not stored or stored.timestamp != timestamp:
                outcomes.append(_Fate.MISSING)
            elif desk.worklist.room(rules) <= 0:
                outcomes.append(_Fate.POSTPONED)
            else:
                desk.advance(rules)
                desk.worklist.rearm(offset, hash_key(stored.key) if rules.is_ordered else 0)
                outcomes.append(desk)
        refused = await self._desks.commit([desk for desk, *_ in opened.values()], rules)
        return [refused.get(o, _Fate.RESENT) if isinstance(o, Desk) else o for o in outcomes]


async def _shows(topic: Topic, headers: Headers) -> bool:
    if topic.filter is None:
        return True
    batch = Batch(memoryview(build_messages([NewRecord(0, None, None, headers)])))
    return bool(await matching_offsets(batch, topic.filter))


def _parse_id(text: str) -> tuple[int, int]:
    if found := _ID.fullmatch(text):
        return int(found[1]), int(found[2])
    why = f"a dead letter's id is its partition and offset, as in 0-17, not {text[:40]!r}"
    raise RefusedError(ErrorCode.INVALID_REQUEST, why)
