"""Stores a group's changes one batch at a time, so that the journal holds a state it really had.

If a write that frees a partition failed, and a later one that gives it away did not, a restart
would find two owners. Here the later one carries the earlier one's records too.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from siltmq._broker.groups.store import Written
from siltmq._broker.groups.waiting import Timer
from siltmq._broker.journal import Record
from siltmq._errors import ErrorCode

_RETRY_MS = 1000


class Saver:
    def __init__(self, save: Callable[[Sequence[Record]], Written]) -> None:
        self.failure = ErrorCode.NONE
        """Of the last write."""
        self._save = save
        self._waiting: dict[bytes, bytes | None] = {}
        self._next: Written | None = None
        self._in_flight: Written | None = None
        self._retry = Timer()
        self._is_closed = False

    @property
    def is_idle(self) -> bool:
        return not self._waiting and self._in_flight is None

    def put(self, *records: Record) -> None:
        self._waiting.update(records)

    def flush(self) -> Written | None:
        """The write after which all that was put is stored, or None if it is already."""
        if not self._waiting:
            return self._in_flight
        if self._next is None:
            self._next = asyncio.get_running_loop().create_future()
        awaited = self._next
        if self._in_flight is None:
            batch, self._waiting = self._waiting, {}
            self._in_flight, self._next = awaited, None
            self._save(list(batch.items())).add_done_callback(partial(self._land, batch))
        return awaited

    def close(self) -> None:
        self._is_closed = True
        self._retry.stop()
        self._waiting.clear()
        if self._next is not None:
            self._next.set_result(ErrorCode.NOT_COORDINATOR)
            self._next = None

    def _land(self, batch: dict[bytes, bytes | None], written: Written) -> None:
        assert self._in_flight is not None
        self.failure = written.result()
        self._in_flight.set_result(self.failure)
        self._in_flight = None
        if self.failure and not self._is_closed:
            self._waiting = batch | self._waiting
            self._retry.start(_RETRY_MS, self._try_again)
        if self._next is not None:
            self.flush()

    def _try_again(self) -> None:
        self.flush()
