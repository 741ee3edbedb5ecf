"""Shares the loop's time among tenants.

All work for a tenant is done in steps: a connection's start of requests, a part of a long reply,
or what a task does between two awaits. While several tenants are active, a step begins only if its
tenant has had no more time for its weight than any other that is present.
"""

import asyncio
import math
from collections.abc import Callable, Coroutine, Generator, Mapping
from time import perf_counter
from types import FrameType
from typing import Any, TypeVar, cast

from siltmq._priority.courtesy import Courtesy
from siltmq._priority.share import LOW, WEIGHTS, Company, Share, Wake

T = TypeVar("T")

# For all tenants of one priority together, before sockets are polled again.
_SLICE_S = 0.002
_OUTRANKED_SLICE_S = 0.0002
# A message takes several turns on its way, and a step of others in each would add up.
_LINGER_TURNS = 3
# A tenant that comes back is this far ahead, so a light one never waits behind a flood.
_CREDIT_S = 0.001
# Or equals would take turns after every small request.
_TOLERANCE_S = 0.0002


class Scheduler:
    def __init__(self, clock: Callable[[], float] = perf_counter) -> None:
        self.clock = clock
        self.is_shared = False
        """There has been a second tenant. Until then nobody has a share, and nothing is counted."""
        self.running: Share | None = None
        """Whose step this is."""
        self.step_ends_s = math.inf
        """When the step should end, if it can."""
        self.is_draining = False
        """A tenant has been left alone, so all of its work that waited goes in this turn."""
        self.upkeep = Share(LOW)
        """For background work, which by itself holds no tenant back."""
        self.strangers = Share(LOW)
        self._shares: dict[str, Share] = {}
        self._top_weight = LOW
        self._company = Company()
        self._courtesy = Courtesy()
        self._present: dict[Share, int] = {}
        """With the last turn for which each is waited for."""
        self._turn = self._depth = 0
        self._began_s = self._floor_s = 0.0
        self._is_step_outranked = False
        self._this_turn_s = dict.fromkeys(WEIGHTS.values(), 0.0)
        self._last_turn_s = dict(self._this_turn_s)

    @property
    def is_step_over(self) -> bool:
        return self.step_ends_s != math.inf and self.clock() >= self.step_ends_s

    @property
    def is_upkeep_outranked(self) -> bool:
        """Tenants compete, so background work must not hold the loop or the disk for long."""
        return self.is_outranked(self.upkeep)

    def set_priorities(self, priorities: Mapping[str, str]) -> None:
        """Of all tenants. It holds at once, also for work that waits."""
        self._shares = {name: self._shares.get(name) or Share(LOW) for name in priorities}
        for name, share in self._shares.items():
            share.weight = WEIGHTS[priorities[name]]
        self._top_weight = max((share.weight for share in self._shares.values()), default=LOW)
        self.is_shared |= len(priorities) > 1

    def share_of(self, tenant: str) -> Share | None:
        return self._shares.get(tenant, self.strangers) if self.is_shared else None

    def is_outranked(self, share: Share | None) -> bool:
        """A tenant of a higher priority is active."""
        return share is not None and self._company.outranks(share, self.clock())

    def run(self, share: Share | None, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        """Have it done in steps of that share. Await the result, or make a task of it."""
        return work if share is None else cast(Coroutine[Any, Any, T], _Steps(self, share, work))

    def step(self, share: Share | None, work: Callable[[], object], wake: Wake | None) -> bool:
        """Do the work as one step, unless that may not `begin`."""
        if share is None:
            work()
            return True
        if not self.begin(share, wake):
            return False
        try:
            work()
        finally:
            self.end()
        return True

    def begin(self, share: Share, wake: Wake | None) -> bool:
        """Begin a step, which `end` must follow. If False, `wake` will say when to ask again.

        It must schedule that for the next turn. Without a `wake`, the step begins in any case.
        """
        if self.running or not self.is_shared:
            self._depth += 1
            return True
        now_s = self.clock()
        if share is not self.upkeep:
            self._company.note(share, now_s)
        if self._takes_turns(share, now_s) or share.waiting or share.invited:
            self._attend(share)
            slice_s = self._slice_s(share, now_s)
            if wake and not self._admit(share, wake, slice_s):
                return False
            self._began_s, self.step_ends_s = now_s, now_s + slice_s
            self._is_step_outranked = slice_s == _OUTRANKED_SLICE_S
        self.running = share
        return True

    def end(self) -> None:
        if self._depth:
            self._depth -= 1
            return
        share, self.running = self.running, None
        if share and self.step_ends_s != math.inf:
            took_s, self.step_ends_s = self.clock() - self._began_s, math.inf
            share.spent_s += took_s / share.weight
            self._this_turn_s[share.weight] += took_s
            if self._is_step_outranked and took_s > _OUTRANKED_SLICE_S / 2:
                self._courtesy.offer_core()

    def _takes_turns(self, share: Share, now_s: float) -> bool:
        """Also when alone, if a higher tenant's first message would have to wait for all of it."""
        is_lower = share.weight < self._top_weight and share not in (self.upkeep, self.strangers)
        return is_lower or self._company.is_mixed(now_s)

    def _attend(self, share: Share) -> None:
        if not self._present:
            asyncio.get_running_loop().call_soon(self._next_turn)
        self._present[share] = self._turn + _LINGER_TURNS
        share.spent_s = max(share.spent_s, self._floor_s - _CREDIT_S)

    def _admit(self, share: Share, wake: Wake, slice_s: float) -> bool:
        is_invited = wake in share.invited
        is_first = is_invited or not (share.waiting or share.invited)
        share.invited.discard(wake)
        if is_first and (self.is_draining or self._is_due(share, slice_s)):
            self._floor_s = max(self._floor_s, share.spent_s)
            return True
        share.waiting[wake] = None
        if is_invited:
            share.waiting.move_to_end(wake, last=False)
        return False

    def _is_due(self, share: Share, slice_s: float) -> bool:
        weight = share.weight
        if self._this_turn_s[weight] + self._last_turn_s[weight] >= slice_s:
            return False
        least_s = min(each.spent_s for each in self._present)
        return share.spent_s <= least_s + _TOLERANCE_S / weight

    def _slice_s(self, share: Share, now_s: float) -> float:
        return _OUTRANKED_SLICE_S if self._company.outranks(share, now_s) else _SLICE_S

    def _next_turn(self) -> None:
        self._turn += 1
        # Sockets are polled before this callback or after it, so two turns count together.
        self._last_turn_s, self._this_turn_s = self._this_turn_s, dict.fromkeys(WEIGHTS.values(), 0)
        now_s, first = self.clock(), None
        self.is_draining = False
        for share, last_turn in list(self._present.items()):
            share.invited.clear()
            if share.waiting and not self._takes_turns(share, now_s):
                self.is_draining = True
                _invite(share, len(share.waiting))
            elif share.waiting:
                if first is None or (share.spent_s, first.weight) < (first.spent_s, share.weight):
                    first = share
            elif last_turn < self._turn:
                del self._present[share]
        if first and self._is_due(first, self._slice_s(first, now_s)):
            _invite(first, 1)
        if self._present:
            asyncio.get_running_loop().call_soon(self._next_turn)


def _invite(share: Share, count: int) -> None:
    for _ in range(count):
        wake = share.waiting.popitem(last=False)[0]
        share.invited.add(wake)
        wake()


class _Steps(Generator[Any, Any, Any], Coroutine[Any, Any, Any]):
    """Not an `async def`, which if cancelled before its start would leave the work unclosed."""

    def __init__(self, scheduler: Scheduler, share: Share, work: Coroutine[Any, Any, Any]) -> None:
        self._scheduler = scheduler
        self._share = share
        self._work = work
        self._has_yielded = False

    @property
    def cr_frame(self) -> FrameType | None:
        """By this, a task tells where it waits, and whether its work has ended."""
        return getattr(self._work, "cr_frame", None)

    def __await__(self) -> Generator[Any, Any, Any]:
        return self

    def send(self, value: None) -> Any:
        # Long work has no order to keep, and behind the woken it would keep the line alive.
        is_free = self._has_yielded and self._scheduler.is_draining
        if is_free:
            self._share.invited.discard(self._wake)
        if not self._scheduler.begin(self._share, None if is_free else self._wake):
            self._woken = asyncio.get_running_loop().create_future()
            return next(self._woken.__await__())
        try:
            awaited = self._work.send(value)
        finally:
            self._scheduler.end()
        self._has_yielded = awaited is None
        return awaited

    def throw(self, *error: Any) -> Any:
        self._share.waiting.pop(self._wake, None)
        self._scheduler.begin(self._share, None)
        try:
            return self._work.throw(*error)
        finally:
            self._scheduler.end()

    def close(self) -> None:
        self._share.waiting.pop(self._wake, None)
        self._work.close()

    def _wake(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)
