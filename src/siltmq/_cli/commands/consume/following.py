"""Reads a topic's partitions over HTTP without a group. No message is given twice."""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from siltmq._cli.client.remote import RefusalError, Remote
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.text import printable

Message = dict[str, Any]

# The API takes no object with more members, and so no more positions.
_MAX_PARTITIONS = 1000
_PAGE_MESSAGES = 1000
_POLL_S = 10.0
_PAUSE_S = 0.5
_OUTAGE_S = 60


@dataclass(frozen=True, kw_only=True)
class Course:
    start: str | int
    """start, end or a time."""
    offset: int | None = None
    """In place of the start. A negative one counts from the end."""
    partitions: Sequence[int] = ()
    matching: str | None = None
    stops_at_end: bool = False
    max_messages: int | None = None
    idle_s: float | None = None


class Follower:
    def __init__(self, remote: Remote, path: str, course: Course) -> None:
        self._remote = remote
        self._path = path
        self._course = course
        self._positions: dict[int, int] = {}
        self._first_ends: dict[int, int] = {}
        self._left = course.max_messages or sys.maxsize
        self._has_begun = False
        self._partitions = sorted(set(course.partitions)) or self._all_partitions()
        self._is_whole, self._is_behind = True, False

    def pages(self) -> Iterator[list[Message]]:
        """An empty one says that all is read for now."""
        course, wait_s = self._course, 0.0
        if course.offset is not None:
            self._seek(course.offset)
        fed_s = whole_s = time.monotonic()
        while self._left and (slices := self._slices()):
            is_narrow, self._is_whole, has_more = len(slices) == 1, True, False
            for partitions in slices:
                self._is_behind = False
                if messages := self._take(self._read(partitions, wait_s * is_narrow)):
                    yield messages
                    fed_s = time.monotonic()
                if not self._left:
                    return
                has_more |= bool(messages) or self._is_behind
            self._has_begun, now_s = True, time.monotonic()
            whole_s = now_s if self._is_whole else whole_s
            if has_more:
                wait_s = 0.0
                continue
            idle_left_s = _POLL_S if course.idle_s is None else fed_s + course.idle_s - now_s
            is_overdue = course.stops_at_end and now_s - whole_s > _OUTAGE_S
            if is_overdue or (idle_left_s <= 0 and not self._is_whole):
                raise CommandError("a partition has no leader, so messages may be missing")
            if idle_left_s <= 0:
                return
            yield []
            wait_s = min(_POLL_S, idle_left_s)
            if not (is_narrow or self._course.partitions):
                self._partitions = self._all_partitions()
            time.sleep(0 if is_narrow else min(_PAUSE_S, wait_s))

    def _all_partitions(self) -> Sequence[int]:
        reply = self._ask(f"{self._path}/partitions", None)
        return range(reply["summary"]["partitions"])

    def _seek(self, offset: int) -> None:
        if offset >= 0:
            self._positions = dict.fromkeys(self._partitions, offset)
            return
        for partitions in self._slices():
            fields = {"partitions": list(partitions), "default": "end", "limit": 1}
            for partition, end in self._ask(f"{self._path}/read", fields)["end_offsets"].items():
                self._positions[int(partition)] = max(0, end + offset)

    def _slices(self) -> list[Sequence[int]]:
        wanted, ends = self._partitions, self._first_ends
        if self._course.stops_at_end:
            wanted = [n for n in wanted if n not in ends or self._positions[n] < ends[n]]
        return [wanted[n : n + _MAX_PARTITIONS] for n in range(0, len(wanted), _MAX_PARTITIONS)]

    def _read(self, partitions: Sequence[int], wait_s: float) -> list[Message]:
        course, known = self._course, self._positions
        # Unless they are named, the broker adds the partitions that the topic gains.
        is_open = not (course.partitions or course.stops_at_end)
        is_open &= len(self._partitions) < _MAX_PARTITIONS
        fields = {
            "partitions": None if is_open else list(partitions),
            "positions": {each: known[each] for each in partitions if each in known},
            "default": "start" if self._has_begun else course.start,
            "wait": round(wait_s * 1000),
            "limit": min(self._left, _PAGE_MESSAGES),
            "filter": course.matching,
        }
        reply = self._ask(f"{self._path}/read", fields)
        for partition in reply["moved"]:
            if partition in self._first_ends:  # else it is only where we were told to begin
                self._note_move(partition, reply["end_offsets"].get(str(partition)))
        known.update((int(each), offset) for each, offset in reply["positions"].items())
        for partition, end in reply["end_offsets"].items():
            self._first_ends.setdefault(int(partition), end)
            self._is_behind |= known[int(partition)] < end
        if is_open:
            self._partitions = range(len(known))
        self._is_whole &= reply["is_complete"]
        return list(reply["messages"])

    def _note_move(self, partition: int, end: int | None) -> None:
        offset = self._positions[partition]
        why = f"its messages from offset {offset} were deleted before they could be read"
        if end is not None and end < offset:
            why = f"it now ends before offset {offset}, as after a restore; reading from its end"
            self._first_ends[partition] = end  # the old one may never be reached
        print(f"siltmq: warning: partition {partition}: {why}", file=sys.stderr)

    def _take(self, messages: list[Message]) -> list[Message]:
        if self._course.stops_at_end:
            ends = self._first_ends
            messages = [each for each in messages if each["offset"] < ends[each["partition"]]]
        messages = messages[: self._left]
        self._left -= len(messages)
        return messages

    def _ask(self, path: str, fields: Any) -> dict[str, Any]:
        """A read changes nothing, so it is repeated while a broker restarts or elects."""
        failed_s = None
        while True:
            try:
                if fields is None:
                    return self._remote.get(path, {"limit": 1})
                return self._remote.post(path, fields)
            except CommandError as error:
                refusal = error if isinstance(error, RefusalError) else None
                if refusal and refusal.http_status == HTTPStatus.TOO_MANY_REQUESTS:
                    time.sleep(refusal.retry_after_s)
                    continue
                if not (refusal.is_passing if refusal else self._has_begun):
                    raise
                if failed_s is None:
                    failed_s = time.monotonic()
                    why = printable(str(error)) if refusal else "the broker is away"
                    print(f"siltmq: {why}; trying for {_OUTAGE_S} s", file=sys.stderr)
                if time.monotonic() - failed_s > _OUTAGE_S:
                    raise
                time.sleep(_PAUSE_S)
