"""Limits the rate of rewriting. If settling falls behind, it slows the producers instead."""

import asyncio
import logging
from collections.abc import Callable

from siltmq._config import UNLIMITED
from siltmq._storage.options import Environment

log = logging.getLogger(__name__)

_CHECK_S = 0.5
_BURST_S = 0.1
# Settling handles each byte twice, so this lets producers write four fifths of what it settles.
_ALLOWANCE = 0.4
_OUTRANKED_SLOWDOWN = 4


class Throttle:
    def __init__(self, environment: Environment, backlog_bytes: Callable[[], int]) -> None:
        self._brake = environment.brake
        self._settings = environment.settings
        self._scheduler = environment.scheduler
        self._backlog_bytes = backlog_bytes
        self._has_time = True
        self._free_at_s = 0.0

    async def settled(self, size_bytes: int) -> None:
        """For either half of the work on segments."""
        self._brake.allow(int(size_bytes * _ALLOWANCE))
        self._book(size_bytes // 2)
        while not self._brake.is_on and await self._pause():
            pass

    async def rewrote(self, size_bytes: int) -> None:
        self._book(size_bytes)
        while await self._pause():
            pass

    def adjust_brake(self) -> None:
        backlog_bytes, limit_bytes = self._backlog_bytes(), self._settings.settle_max_backlog_bytes
        self._has_time = backlog_bytes <= limit_bytes // 4
        if backlog_bytes <= limit_bytes:
            self._brake.release()
        elif not self._brake.is_on:
            log.debug("Settling has fallen behind, and slows the producers")
            self._brake.engage()

    def _book(self, size_bytes: int) -> None:
        rate = self._settings.settle_bytes_per_second
        if rate != UNLIMITED and not self._brake.is_on:
            if self._has_time and self._scheduler.is_upkeep_outranked:
                size_bytes *= _OUTRANKED_SLOWDOWN
            now_s = asyncio.get_running_loop().time()
            self._free_at_s = max(self._free_at_s, now_s - _BURST_S) + size_bytes / rate

    async def _pause(self) -> bool:
        wait_s = self._free_at_s - asyncio.get_running_loop().time()
        # The loop's timers count whole milliseconds.
        await asyncio.sleep(min(wait_s, _CHECK_S) if wait_s > 0.002 else 0)
        return wait_s > _CHECK_S
