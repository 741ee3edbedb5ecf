"""Sends messages in batches, and knows at every moment what became of each.

A message is sent again only if the broker has said that it is not stored.
"""

import json
import re
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NamedTuple

from siltmq._cli.client.remote import RefusalError, Remote, UnreachableError
from siltmq._cli.commands.produce.drafts import Draft
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.figures import spell_ranges
from siltmq._config.units import MIB
from siltmq._figures import counted

# Within what the API takes in one body.
_MAX_MESSAGES = 1000
_MAX_BODY_BYTES = MIB
_MAX_JSON_VALUES = 19_000
_FIRST_PAUSE_S = 0.1
_MAX_SHOWN_RANGES = 20
_BLAME = re.compile(r"messages?(?:\[| )([0-9]+)\]?[.:]?\s*(.*)", re.DOTALL)


class Pending(NamedTuple):
    line: int
    encoded: str


class RefusedLineError(CommandError):
    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


class Sending:
    def __init__(self, remote: Remote, path: str, patience_s: float) -> None:
        self.sent = 0
        self.pending: list[Pending] = []
        """Those that are not known to be stored."""
        self._remote = remote
        self._path = f"{path}/messages"
        self._patience_s = patience_s
        self._body_bytes = self._json_values = 0
        self._stored: list[int] = []
        self._doubtful: list[int] = []

    def add(self, line: int, draft: Draft) -> None:
        encoded = json.dumps(draft, separators=(",", ":"))
        lists = (each for each in draft.values() if isinstance(each, list))
        json_values = 2 * len(draft) + sum(4 * len(each) for each in lists)
        if (
            len(self.pending) >= _MAX_MESSAGES
            or self._body_bytes + len(encoded) > _MAX_BODY_BYTES
            or self._json_values + json_values > _MAX_JSON_VALUES
        ):
            self.flush()
        if not self.pending:
            self._stored = []
        self.pending.append(Pending(line, encoded))
        self._body_bytes += len(encoded) + 1
        self._json_values += json_values

    def flush(self) -> None:
        """If it raises, `exceptions` tells of the lines that were pending."""
        began_s, pause_s = time.monotonic(), _FIRST_PAUSE_S
        while self.pending:
            if (refusal := self._send(len(self.pending))) is None:
                break
            if self._doubtful or not refusal.is_passing:
                raise self._blame(refusal)
            if (
                refusal.http_status == HTTPStatus.TOO_MANY_REQUESTS
                and "messages" not in refusal.reply
            ):
                # A tenant's rate, which always lets it go on in the end.
                time.sleep(refusal.retry_after_s)
                began_s = time.monotonic()
            elif time.monotonic() + pause_s - began_s > self._patience_s:
                raise refusal
            else:
                time.sleep(pause_s)
                pause_s = min(2 * pause_s, refusal.retry_after_s)
        self._body_bytes = self._json_values = 0

    def exceptions(self) -> tuple[list[int], list[int]]:
        """From the first pending line on, those that are stored, and those that may be."""
        first = self.pending[0].line if self.pending else None
        return sorted(n for n in self._stored if first and n > first), self._doubtful

    def _send(self, count: int) -> RefusalError | None:
        batch = self.pending[:count]
        body = f'{{"messages":[{",".join(each.encoded for each in batch)}]}}'
        with _uninterrupted():
            self._doubtful = [each.line for each in batch]
            try:
                self._settle(batch, self._remote.post_encoded(self._path, body)["messages"])
            except UnreachableError:
                self._doubtful = []
                raise
            except RefusalError as refusal:
                if "messages" in refusal.reply:
                    self._settle(batch, refusal.reply["messages"])
                elif refusal.is_passing or refusal.http_status < HTTPStatus.INTERNAL_SERVER_ERROR:
                    self._doubtful = []
                return refusal
            except (KeyError, TypeError, ValueError):
                raise self._remote.stranger("its reply is not about messages") from None
        return None

    def _settle(self, batch: Sequence[Pending], fates: Sequence[dict[str, Any]]) -> None:
        pairs = list(zip(batch, fates, strict=True))
        stored = [each.line for each, fate in pairs if fate["outcome"] == "stored"]
        self._doubtful = [each.line for each, fate in pairs if fate["outcome"] == "unknown"]
        self.sent += len(stored)
        self._stored += stored
        self.pending[: len(batch)] = [each for each, fate in pairs if fate["outcome"] != "stored"]

    def _blame(self, refusal: RefusalError) -> CommandError:
        """One bad message spoils a request, so those before it are sent without it."""
        if "messages" in refusal.reply or self._doubtful:
            reasons = (each.get("detail") for each in refusal.reply.get("messages", ()))
            return CommandError(next(filter(None, reasons), str(refusal)), refusal.status)
        blame = _BLAME.fullmatch(str(refusal))
        if blame and int(blame[1]) < len(self.pending):
            index, reason = int(blame[1]), re.sub("^takes", "it takes", blame[2])
        elif refusal.http_status == HTTPStatus(413) and len(self.pending) == 1:
            index, reason = 0, f"it is too large for the topic's max.message.bytes: {refusal}"
        else:
            return refusal
        self.pending, rest = self.pending[:index], self.pending[index:]
        try:
            self.flush()
        finally:
            self.pending += rest
        return RefusedLineError(rest[0].line, reason)


def spell_lines(numbers: Sequence[int]) -> str:
    """Such as `lines 3-7, 9`."""
    spelled = spell_ranges(numbers)
    if len(spelled) > _MAX_SHOWN_RANGES:
        span = f"from {numbers[0]} to {numbers[-1]}"
        return f"{counted(len(numbers), 'line')} {span} (--json lists them)"
    return f"line{'s' * (len(numbers) > 1)} {', '.join(spelled)}"


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A first Ctrl-C waits for the reply, which says what is stored. A second doesn't."""
    is_asked = False

    def note(*_: object) -> None:
        nonlocal is_asked
        if is_asked:
            raise KeyboardInterrupt
        is_asked = True

    before = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}
    before = {each: handler for each, handler in before.items() if callable(handler)}
    for each in before:
        signal.signal(each, note)
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    if is_asked:
        raise KeyboardInterrupt
