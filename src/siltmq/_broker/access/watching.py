"""Tells the rest of the broker when access has changed, and ends what may no longer go on."""

import asyncio
import logging
from collections.abc import Callable

from siltmq._broker.access.caller import Caller, Realm

log = logging.getLogger(__name__)

Callback = Callable[[], object]

_MAX_SLEEP_S = 60.0
"""The clock may be set while a timer runs."""


class Watches:
    def __init__(self, realm: Realm) -> None:
        self._clock = realm.clock
        self._loop = asyncio.get_running_loop()
        self._listeners: dict[object, Callback] = {}
        self._watches: dict[object, tuple[Caller, Callback]] = {}
        self._review: asyncio.Handle | None = None
        self._expiry: asyncio.TimerHandle | None = None
        self._expiry_ms: int | None = None
        self._is_closed = False
        realm.state.on_change = self._review_soon

    def on_change(self, listener: Callback) -> Callback:
        key = object()
        self._listeners[key] = listener
        return lambda: self._listeners.pop(key, None)

    def watch(self, caller: Caller, end: Callback) -> Callback:
        key = object()
        if caller.user is not None or caller.is_valid:
            self._watches[key] = caller, end
            self._wake_at(caller.expires_ms)
            if not caller.is_valid:
                self._review_soon()
        return lambda: self._watches.pop(key, None)

    def close(self) -> None:
        self._is_closed = True
        for handle in filter(None, (self._review, self._expiry)):
            handle.cancel()

    def _review_soon(self) -> None:
        if not (self._review or self._is_closed):
            self._review = self._loop.call_soon(self._note_change)

    def _note_change(self) -> None:
        self._review = None
        self._end_lapsed()
        for listener in list(self._listeners.values()):
            _call(listener)

    def _end_lapsed(self) -> None:
        if self._expiry:
            self._expiry.cancel()
        self._expiry = self._expiry_ms = None
        now_ms = self._clock()
        for key, (caller, end) in list(self._watches.items()):
            expires_ms = caller.expires_ms
            if caller.is_valid and (expires_ms is None or expires_ms > now_ms):
                self._wake_at(expires_ms)
            elif self._watches.pop(key, None):
                _call(end)

    def _wake_at(self, time_ms: int | None) -> None:
        if time_ms is None or (self._expiry_ms is not None and self._expiry_ms <= time_ms):
            return
        if self._expiry:
            self._expiry.cancel()
        delay_s = min((time_ms - self._clock() + 1) / 1000, _MAX_SLEEP_S)
        self._expiry, self._expiry_ms = self._loop.call_later(delay_s, self._end_lapsed), time_ms


def _call(callback: Callback) -> None:
    try:
        callback()
    except Exception:  # the others must still be told
        log.exception("A change of access could not be acted on")
