"""The audit log: one line of JSON for each administrative act, denial and failed login."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

from siltmq.broker.access.audit_file import AuditFile
from siltmq.clock import Clock

log = logging.getLogger("siltmq.audit")

Event = Mapping[str, object]
_Key = tuple[tuple[str, object], ...]

WINDOW_S = 10.0
_MAX_TEXT = 300
_MAX_EVENTS = 2000
"""Different denials and failed logins in one window, and as many allowed acts to count."""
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
        self._emit(event, is_routine)

    def fold(self, event: Event) -> None:
        """For what a client can repeat at will: written once, and then counted for a while."""
        self.totals[str(event["outcome"])] += 1
        key = tuple((field, _clip(value)) for field, value in event.items())
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(WINDOW_S, self.flush)
        if key in self._repeats:
            self._repeats[key] += 1
        elif event["outcome"] == "allowed":  # each is written, however many there are
            self._emit(event)
            if self._allowed_count < _MAX_EVENTS:
                self._allowed_count += 1
                self._repeats[key] = 0
        else:
            self._note_refusal(event, key)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        for key, count in self._repeats.items():
            if count:
                self._emit({**dict(key), "repeats": count})
        for key, count in self._others.items():
            self._emit({**dict(key), "repeats": count})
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
            self._emit(event)
            return
        anyone = ("action", "various"), ("outcome", event["outcome"])
        summary = (*anyone, *((field, event[field]) for field in ("user", "tenant", "host")))
        has_room = summary in self._others or len(self._others) < _MAX_EVENTS
        self._others[summary if has_room else anyone] += 1

    def _emit(self, event: Event, is_routine: bool = False) -> None:
        if is_routine and not self._file:
            return
        time = datetime.fromtimestamp(self._clock() / 1000, UTC).isoformat(timespec="milliseconds")
        fields = {"time": time} | {field: _clip(value) for field, value in event.items()}
        line = json.dumps(fields, default=str)  # printable ASCII, whatever the text
        if not is_routine:
            log.info("%s", line)
        if self._file:
            self._file.add(line)


def _clip(value: object) -> object:
    return f"{value[:_MAX_TEXT]}..." if isinstance(value, str) and len(value) > _MAX_TEXT else value
