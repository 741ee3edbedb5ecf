"""Asks the producers that are connected to this node about half messages that are in doubt.

One question to each node finds the groups that have any, so idle groups cost nothing.
"""

import asyncio
import logging
from collections.abc import Iterator
from typing import Protocol

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.holding import Held, group_token
from siltmq._broker.topics.topic import Topic
from siltmq._loop.bounded import run_bounded
from siltmq._rocketmq import rights
from siltmq._rocketmq.finding import Found

log = logging.getLogger(__name__)

_POLL_S = 0.25
_GROUPS_AT_ONCE = 8
# Java's producer drops the checks that don't fit its queue of 2,000, and one thread answers them.
_CHECKS_PER_TAKE = 64
_TAKES_PER_POLL = 4
_UNPROVEN_AT_ONCE = 32


class Checker(Protocol):
    """A producer's connection."""

    @property
    def caller(self) -> Caller: ...

    def is_ready(self) -> bool:
        """Whether it would pass a check on now."""

    def check(self, half: Found, checks: int) -> None:
        """`checks` counts this one too. It must not wait."""


class Checks:
    """A group is named as in `silt-half-group`, and qualified.

    It has a task only while it has checkers.
    """

    def __init__(self, core: BrokerCore) -> None:
        self._holding = core.holding
        self._topics = core.topics
        self._checkers: dict[str, dict[Checker, bool]] = {}
        """Whether each is proven, in the order of their turns."""
        self._by_token: dict[int, set[str]] = {}
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    def join(self, group: str, checker: Checker, *, is_proven: bool = True) -> None:
        """One that is not proven may know nothing of transactions, and ignore its checks."""
        if group not in self._checkers:
            self._by_token.setdefault(group_token(group.encode()), set()).add(group)
        checkers = self._checkers.setdefault(group, {})
        checkers[checker] = is_proven or checkers.get(checker, False)
        if not self._is_closed and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._run(), name="check-backs")

    def leave(self, group: str, checker: Checker) -> None:
        if checker in (checkers := self._checkers.get(group, {})):
            del checkers[checker]
            if not checkers:
                del self._checkers[group]
                self._by_token[token := group_token(group.encode())].remove(group)
                if not self._by_token[token]:
                    del self._by_token[token]

    async def close(self) -> None:
        self._is_closed = True
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        while self._checkers:
            await asyncio.sleep(_POLL_S)
            try:
                tokens = await self._holding.groups_in_doubt()
                groups = [group for token in tokens for group in self._by_token.get(token, ())]
                await run_bounded(self._ask, groups, _GROUPS_AT_ONCE)
            except Exception:
                log.exception("Some half messages could not be checked; they will be again")

    async def _ask(self, group: str) -> None:
        """Taking a check counts it, so none is taken unless a producer is ready for it."""
        for _ in range(_TAKES_PER_POLL):
            callers = {each.caller for each, _ in self._ready(group)}
            if not (reaches := {each.reach(Operation.WRITE, Resource.TOPIC) for each in callers}):
                return
            # What is beyond a reach is put off, so one producer's must not stand for the others'.
            reach = reaches.pop() if len(reaches) == 1 else None
            checks = await self._holding.take_checks(group.encode(), _CHECKS_PER_TAKE, 0, reach)
            if not checks:
                return
            for name in dict.fromkeys(held.topic for held in checks):
                if topic := self._topics.get(name):
                    self._pass_on(group, topic, [held for held in checks if held.topic == name])

    def _pass_on(self, group: str, topic: Topic, checks: list[Held]) -> None:
        """To one that is proven, or else to many, in the hope that one of them answers."""
        # A check shows the message, so it goes only to one who could have sent it.
        fit = {
            each: is_proven
            for each, is_proven in self._ready(group)
            if rights.may_use(each.caller, Operation.WRITE, topic.name)
        }
        proven = [each for each in fit if fit[each]]
        for checker in proven[:1] or list(fit)[:_UNPROVEN_AT_ONCE]:
            # They take turns, since one that is stuck must not get all of a message's checks.
            self._checkers[group][checker] = self._checkers[group].pop(checker)
            for held in checks:
                if held.partition < topic.partition_count:  # this node's catalog may be behind
                    checker.check(Found.of_held(topic, held), held.checks)

    def _ready(self, group: str) -> Iterator[tuple[Checker, bool]]:
        for each, is_proven in self._checkers.get(group, {}).items():
            if each.is_ready() and rights.may_transact(each.caller, group):
                yield each, is_proven
