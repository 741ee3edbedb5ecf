"""Stays with one member of etcd while it answers, and finds another when it does not.

A slow member is not given up: the next is asked as well, and the first answer counts. So a request
may be carried out more than once, and a stall of our own or of etcd's disk costs nothing.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from siltmq._cluster.etcd.access import Access
from siltmq._cluster.etcd.failures import BusyError, RejectedError
from siltmq._cluster.etcd.member import EtcdMember, Json
from siltmq._cluster.membership.store import DeniedError, UnreachableError

log = logging.getLogger(__name__)

T = TypeVar("T")

_REST_S = 0.1


class Patience(NamedTuple):
    step_s: float
    """After this long without an answer, one more attempt starts."""
    total_s: float


class Failover:
    def __init__(self, access: Access) -> None:
        self._members = deque(EtcdMember(url, access) for url in access.urls)
        self._attempts: set[asyncio.Task[Any]] = set()
        self._closed = False
        self.doubted = asyncio.Event()
        """Set, and replaced, when the current member is left or fails to answer."""

    @property
    def current(self) -> EtcdMember:
        return self._members[0]

    async def ask(
        self, path: str, request: Json, parse: Callable[[Json], T], patience: Patience
    ) -> T:
        async def attempt(member: EtcdMember, rest_s: float) -> T:
            await asyncio.sleep(rest_s)
            return await member.ask(path, request, parse)

        clock = asyncio.get_running_loop().time
        deadline = clock() + patience.total_s
        first, turns = self.current, self._members.copy()
        running: dict[asyncio.Task[T], EtcdMember] = {}
        failed: dict[EtcdMember, UnreachableError] = {}
        try:
            while (turns or running) and clock() < deadline and not self._closed:
                if turns:
                    task = asyncio.create_task(attempt(turns[0], _REST_S * (turns[0] in failed)))
                    task.add_done_callback(self._ended)
                    self._attempts.add(task)
                    running[task] = turns[0]
                    turns.rotate(-1)
                wait_s = min(patience.step_s, deadline - clock())
                await asyncio.wait(running, timeout=wait_s, return_when=asyncio.FIRST_COMPLETED)
                for task in [each for each in running if each.done() and not each.cancelled()]:
                    member, error = running.pop(task), task.exception()
                    if isinstance(error, RejectedError) or not isinstance(error, UnreachableError):
                        self._move(first, member, failed.get(first))
                        return task.result()
                    failed[member] = error
                    if member in turns and not isinstance(error, BusyError):
                        turns.remove(member)
        finally:
            for task in running:
                task.cancel()
        raise self._give_up(first, failed)

    async def close(self) -> None:
        self._closed = True
        self._doubt()
        while self._attempts:
            for task in self._attempts:
                task.cancel()
            await asyncio.wait(self._attempts, timeout=_REST_S)
        for member in list(self._members):
            await member.close()

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._attempts.discard(task)
        if not task.cancelled():
            task.exception()  # Or asyncio would log that of an attempt which lost the race.

    def _move(self, first: EtcdMember, answering: EtcdMember, why: UnreachableError | None) -> None:
        # Of the calls that failed together, only one chooses the next member.
        if first is self.current and answering is not first:
            log.info("using etcd at %s (%s)", answering.url, why or _silence(first))
            self._doubt()
            self._members.rotate(-self._members.index(answering))

    def _give_up(
        self, first: EtcdMember, failed: dict[EtcdMember, UnreachableError]
    ) -> UnreachableError:
        if self._closed:
            return UnreachableError("the connection to etcd is closed")
        if first is self.current:
            self._doubt()
        for member in self._members:
            # An etcd that was set up anew never answers to a token from its former life.
            member.forget_token()
        for error in failed.values():
            if isinstance(error, DeniedError):
                return error
        reasons = (str(failed.get(member) or _silence(member)) for member in self._members)
        return UnreachableError("; ".join(reasons))

    def _doubt(self) -> None:
        self.doubted.set()
        self.doubted = asyncio.Event()


def _silence(member: EtcdMember) -> str:
    return f"no answer from etcd at {member.url}"
