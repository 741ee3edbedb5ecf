"""Holds one connection up for what it has overdrawn of its tenant's rate or its client quota.

As in Kafka, the reply goes out at once and says for how long. A connection waits for the debt as it
stood with its own request, and not for what others add later, so all that share a rate get a turn.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from siltmq._kafka.api import Context

_PRODUCE, _FETCH, _SHARE_FETCH = 0, 1, 78
_MAX_REPORTED_MS = 2**31 - 1
# A limit may be raised or lifted meanwhile.
_RECHECK_S = 0.5


class Throttle:
    __slots__ = ("_context", "_limits", "_timer", "is_holding", "on_release", "untried_keys")

    def __init__(self, context: Context) -> None:
        self.is_holding = False
        """No request may start."""
        self.on_release: Callable[[], None] = lambda: None
        self.untried_keys = {_PRODUCE, _FETCH, _SHARE_FETCH}
        self._context = context
        self._limits = context.broker.limits
        self._timer: asyncio.TimerHandle | None = None

    def inherit_debt(self, api_key: int) -> bool:
        """Whether the first such request must wait. Else a client could escape by reconnecting."""
        self.untried_keys.remove(api_key)
        owed_ms = self._produce_debt_ms if api_key == _PRODUCE else self._fetch_debt_ms
        if wait_ms := owed_ms():
            self._hold(wait_ms, owed_ms)
        return self.is_holding

    def note_produced(self, size_bytes: int) -> int:
        """Returns the throttle time for the reply."""
        context = self._context
        wait_ms = self._limits.note_produced(context.caller, size_bytes, context.client_id)
        return wait_ms and self._hold(wait_ms, self._produce_debt_ms)

    def fetch_allowance(self, asked_bytes: int) -> int:
        """In debt a fetch gets only its first batch, which no limit on bytes keeps back."""
        context = self._context
        max_bytes, wait_ms = self._limits.fetch_allowance(context.caller, context.client_id)
        return min(asked_bytes, 1 if wait_ms else max_bytes)

    def note_fetched(self, size_bytes: int, records: int) -> int:
        """Returns the throttle time for the reply."""
        if not size_bytes:
            return 0
        context = self._context
        wait_ms = self._limits.note_fetched(context.caller, size_bytes, records, context.client_id)
        return wait_ms and self._hold(wait_ms, self._fetch_debt_ms)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _produce_debt_ms(self) -> int:
        return self._limits.produce_wait_ms(self._context.caller, self._context.client_id)

    def _fetch_debt_ms(self) -> int:
        return self._limits.fetch_allowance(self._context.caller, self._context.client_id)[1]

    def _hold(self, wait_ms: int, owed_ms: Callable[[], int]) -> int:
        if not self._context.is_closed:
            self.close()
            self.is_holding = True
            self._wait(asyncio.get_running_loop().time() + wait_ms / 1000, owed_ms)
        return min(wait_ms, _MAX_REPORTED_MS)

    def _wait(self, until_s: float, owed_ms: Callable[[], int]) -> None:
        loop = asyncio.get_running_loop()
        left_s = min(until_s - loop.time(), owed_ms() / 1000)
        if left_s > _RECHECK_S:
            self._timer = loop.call_later(_RECHECK_S, partial(self._wait, until_s, owed_ms))
        else:
            self._timer = loop.call_later(max(0, left_s), self._release)

    def _release(self) -> None:
        self.is_holding, self._timer = False, None
        self.on_release()
