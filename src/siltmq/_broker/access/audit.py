"""The audit log: one line of JSON for each administrative act, denial and failed login."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice

from siltmq._broker.access.audit_file import AuditFile
from siltmq._clock import Clock

log = logging.getLogger("siltmq.audit")

Event = Mapping[str, object]
_Key = tuple[str, bool]
"""An event's text, and whether it is routine."""

WINDOW_S = 10.0
_MAX_TEXT = 600
_MAX_ITEMS = 64
_MAX_EVENTS = 2000
"""Different denials and failures in one window, and as many allowed acts to count."""
_MAX_EVENTS_EACH = 100
"""Of one user at one host, so that its flood leaves room for the others."""


class Audit:
    def __init__(self, clock: Clock, file: AuditFile | None) -> None:
        self.has_file = file is not None
        self.totals: Counter[str] = Counter()
        """Events since the start, by outcome."""
        self._clock = clock
        self._file = file
        self._repeats: dict[_Key, int] = {}
        self._shown: Counter[tuple[object, object]] = Counter()
        self._shown_count = self._allowed_count = 0
        self._others: Counter[_Key] = Counter()
        self._timer: asyncio.TimerHandle | None = None

    def write(self, event: Event, is_routine: bool = False) -> None:
        """What nobody in particular does on an open broker is routine, and goes only to a file."""
        self.totals[str(event["outcome"])] += 1
        if self.has_file or not is_routine:
            self._emit(_text_of(event), is_routine)

    def fold(self, event: Event, is_routine: bool = False) -> None:
        """For what a client can repeat at will: written once, and then counted for a while."""
        self.totals[str(event["outcome"])] += 1
        if is_routine and not self.has_file:
            return
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(WINDOW_S, self.flush)
        if (key := (_text_of(event), is_routine)) in self._repeats:
            self._repeats[key] += 1
        elif event["outcome"] == "allowed":  # each is written, however many there are
            self._emit(*key)
            if self._allowed_count < _MAX_EVENTS:
                self._allowed_count += 1
                self._repeats[key] = 0
        else:
            self._note_refusal(event, key)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        for key, count in (*self._repeats.items(), *self._others.items()):
            if count:
                self._emit(*key, repeats=count)
        self._timer, self._shown_count, self._allowed_count = None, 0, 0
        for table in self._repeats, self._shown, self._others:
            table.clear()

    async def close(self) -> None:
        self.flush()
        if self._file:
            await self._file.close()

    def problems(self) -> list[str]:
        return [self._file.problem] if self._file and self._file.problem else []

    def _note_refusal(self, event: Event, key: _Key) -> None:
        who = event["user"], event["host"]
        if self._shown[who] < _MAX_EVENTS_EACH and self._shown_count < _MAX_EVENTS:
            self._shown[who] += 1
            self._shown_count += 1
            self._repeats[key] = 0
            self._emit(*key)
            return
        anyone = {"action": "various", "outcome": event["outcome"]}
        summary = _text_of(anyone | {field: event[field] for field in ("user", "tenant", "host")})
        if (summary, key[1]) not in self._others and len(self._others) >= _MAX_EVENTS:
            summary = _text_of(anyone)
        self._others[summary, key[1]] += 1

    def _emit(self, text: str, is_routine: bool, repeats: int = 0) -> None:
        time = datetime.fromtimestamp(self._clock() / 1000, UTC).isoformat(timespec="milliseconds")
        ending = f', "repeats": {repeats}' if repeats else ""
        line = f'{{"time": "{time}", {text}{ending}}}'
        if not is_routine:
            log.info("%s", line)
        if self._file:
            self._file.add(line)


def _text_of(event: Event) -> str:
    """The members of a JSON object, in printable ASCII whatever they hold."""
    return json.dumps({field: _clip(value) for field, value in event.items()})[1:-1]


def _clip(value: object) -> object:
    match value:
        case str():
            return f"{value[:_MAX_TEXT]}..." if len(value) > _MAX_TEXT else value
        case None | bool():
            return value
        case int() | float() if abs(value) < 2**64:
            return value
        case list() | tuple():
            return [_clip(each) for each in value[:_MAX_ITEMS]]
        case dict():
            return {_clip(str(k)): _clip(v) for k, v in islice(value.items(), _MAX_ITEMS)}
    return f"<{type(value).__name__}>"
