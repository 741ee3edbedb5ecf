"""Renews the leases of consumers that expect the broker to, for as long as they are heard from."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass

from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.rules import MAX_LEASE_MS, MAX_MESSAGES, Rules
from siltmq._broker.work.settling import Settling
from siltmq._broker.work.values import Verdict
from siltmq._config.units import HOUR_MS
from siltmq._errors import ErrorCode

MAX_TENURE_MS = 3 * HOUR_MS
"""As in RocketMQ. After so long, a consumer counts as stuck on its message."""
# A renewal comes before half of the lease is spent, so one may fail.
_LOOKS_PER_LEASE = 4


@dataclass(slots=True)
class _Lease:
    attempt: str
    began_s: float
    renewed_s: float
    is_doubted: bool = False


class Renewing:
    def __init__(self, parts: WorkParts, settling: Settling) -> None:
        self.parts = parts
        self.settling = settling
        self._tasks: set[asyncio.Task[None]] = set()

    def tenure(self, heard_s: Callable[[], float]) -> "Tenure":
        """`heard_s` tells when the consumer was last heard from, by the loop's clock."""
        return Tenure(self, heard_s)

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class Tenure:
    """One consumer's leases, each of its group's own length. Only this node knows of it."""

    def __init__(self, renewing: Renewing, heard_s: Callable[[], float]) -> None:
        self._renewing = renewing
        self._heard_s = heard_s
        self._leases: defaultdict[str, dict[str, _Lease]] = defaultdict(dict)
        """By group and receipt."""
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def keep(self, group: str, receipts: Iterable[str], attempt: str = "") -> None:
        """They have just been handed out, for the receive that the consumer calls `attempt`."""
        now_s = asyncio.get_running_loop().time()
        self._leases[group].update((each, _Lease(attempt, now_s, now_s)) for each in receipts)
        if group not in self._tasks:
            self._tasks[group] = self._renewing.start(self._renew(group, self._leases[group]))

    def drop(self, group: str, receipts: Iterable[str]) -> None:
        leases = self._leases.get(group, {})
        for receipt in receipts:
            leases.pop(receipt, None)

    def doubt(self, group: str, receipts: Iterable[str]) -> None:
        """They may never have arrived, so they run out unless they are settled or recalled."""
        leases = self._leases.get(group, {})
        for lease in filter(None, map(leases.get, receipts)):
            lease.is_doubted = True

    async def recall(self, group: str, attempt: str) -> None:
        """The consumer repeats this attempt, so what it was sent for it has never arrived."""
        leases = self._leases.get(group, {})
        if attempt and (lost := [r for r, lease in leases.items() if lease.attempt == attempt]):
            self.drop(group, lost)
            await self._renewing.settling.give_back(group, lost)

    async def release(self) -> None:
        """The consumer has left, so others get its messages at once."""
        leases = {group: list(receipts) for group, receipts in self._leases.items()}
        self.abandon()
        settle = self._renewing.settling.settle
        for group, receipts in leases.items():
            for page in _pages(receipts):
                await settle(group, page, Verdict.RELEASE, delay_ms=0, reason="its consumer left")

    def abandon(self) -> None:
        """The leases run out, unless the consumer comes back in time to settle them."""
        for task in self._tasks.values():
            task.cancel()
        self._tasks.clear()
        self._leases.clear()

    async def _renew(self, group: str, leases: dict[str, _Lease]) -> None:
        parts, clock = self._renewing.parts, asyncio.get_running_loop().time
        while leases:
            pause_s = parts.rules_of(group).lease_ms / 1000 / _LOOKS_PER_LEASE
            await asyncio.sleep(pause_s)
            now_s, longest_s = clock(), _longest_ms(parts.rules_of(group)) / 1000
            if (now_s - self._heard_s()) * 1000 > parts.settings_of(group).session_timeout_ms:
                break
            due = []
            for receipt, lease in list(leases.items()):
                age_s = now_s - lease.renewed_s
                has_run_out = lease.is_doubted and age_s > pause_s * _LOOKS_PER_LEASE
                if has_run_out or now_s - lease.began_s > longest_s:
                    del leases[receipt]
                elif age_s >= pause_s / 2 and not lease.is_doubted:
                    due.append(receipt)
            for page in _pages(due):
                outcomes = await self._renewing.settling.settle(group, page, Verdict.RENEW)
                for receipt, refusal in zip(page, outcomes, strict=True):
                    if refusal is None and receipt in leases:
                        leases[receipt].renewed_s = now_s
                    elif refusal and refusal.code == ErrorCode.INVALID_RECORD_STATE:
                        leases.pop(receipt, None)
        del self._tasks[group], self._leases[group]


def _longest_ms(rules: Rules) -> int:
    """The consumer of an ordered group makes all of a message's tries under one lease."""
    tries, backoffs_ms = rules.for_receipts
    waits_ms = (backoffs_ms[min(n, len(backoffs_ms) - 1)] for n in range(tries - 1))
    return min(MAX_LEASE_MS, MAX_TENURE_MS + (sum(waits_ms) if rules.is_ordered else 0))


def _pages(receipts: Sequence[str]) -> list[Sequence[str]]:
    return [receipts[at : at + MAX_MESSAGES] for at in range(0, len(receipts), MAX_MESSAGES)]
