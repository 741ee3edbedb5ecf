"""The members that are connected to this node, which it reports to the coordinator."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from typing import Protocol

from siltmq._broker.groups.attendance import Member, Seat, Subscription
from siltmq._broker.groups.limits import MEMBER_OVERHEAD_BYTES, check_client_id
from siltmq._broker.leaders import Leaders
from siltmq._broker.limits.ceilings import Ceilings, TenantTally
from siltmq._broker.pulling.asking import ask_coordinator
from siltmq._broker.pulling.roll import REPORT_S
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.tasks import Chore

log = logging.getLogger(__name__)

MAX_BYTES = 64 << 20
"""Of all members on one node."""
_SUBSCRIPTION_OVERHEAD_BYTES = 256
_FURTHER_LINE_BYTES = 256
_SETTLE_S = 2.0
_EXPIRY_CHECKS = 12


class Line(Protocol):
    """A client's connection. Equal ones stand for the same."""

    def tell_change(self, group: str) -> None:
        """The group's list of members has changed."""


@dataclass(slots=True)
class _Presence:
    member: Member
    heard_s: dict[Line, float] = field(default_factory=dict)
    """The latest comes last."""


class Members:
    def __init__(
        self, settings: Settings, leaders: Leaders, ceilings: Ceilings, rng: Random
    ) -> None:
        self._settings = settings
        self._leaders = leaders
        self._ceilings = ceilings
        self._rng = rng
        self._now_s = asyncio.get_running_loop().time
        self._presences: dict[str, dict[str, _Presence]] = {}
        self._seats: dict[Line, set[Seat]] = {}
        self._size_bytes = 0
        self._tenants_bytes = TenantTally()
        self._unreported: set[Seat] = set()
        self._token = 0
        """Of the last report that the coordinator took. With 0, the next one must be whole."""
        self._is_due = self._is_closed = False
        self._news = asyncio.Event()
        self._reporting = Chore(self._report, _log_failure)
        self._tending = Chore(self._tend, _log_failure)
        leaders.serve("report members now", self._report_whole)
        leaders.serve("members have changed", self._tell_change)
        leaders.serve("member has left", self._forget)

    async def close(self) -> None:
        self._is_closed = True
        await self._tending.cancel()
        await self._reporting.cancel()

    def join(self, line: Line, group: str, member: Member) -> None:
        """Or stay. `settle` waits until the others can know. Raises RefusedError."""
        presences = self._presences.get(group, {})
        old = presence.member if (presence := presences.get(member.client_id)) else None
        growth_bytes = _size_of(member) - (_size_of(old) if old else 0)
        if presence and line not in presence.heard_s:
            growth_bytes += _FURTHER_LINE_BYTES
        check_client_id(member.client_id)
        if not presence and len(presences) >= self._settings.group_max_size:
            raise RefusedError(ErrorCode.POLICY_VIOLATION, "the group has group.max.size members")
        room = self._tenants_bytes, group, MAX_BYTES - self._size_bytes
        if growth_bytes > 0 and not self._ceilings.has_room(*room, growth_bytes):
            raise RefusedError(ErrorCode.POLICY_VIOLATION, "this node has too many subscriptions")
        presence = self._presences.setdefault(group, presences).setdefault(
            member.client_id, _Presence(member)
        )
        presence.member = member
        self._count(group, growth_bytes)
        presence.heard_s.pop(line, None)
        presence.heard_s[line] = self._now_s()
        self._seats.setdefault(line, set()).add((group, member.client_id))
        if old is None or old._replace(port=member.port) != member:
            self._note_change((group, member.client_id))
            self._news.set()
            self._news = asyncio.Event()

    def hang_up(self, line: Line) -> None:
        for seat in list(self._seats.get(line, ())):
            self._unseat(line, seat)

    async def dismiss(self, group: str, client_id: str) -> None:
        """On every node, since a client doesn't tell those that have left its routes."""
        await self._forget(group, client_id)
        await ask_coordinator(self._leaders, "dismiss member", group, client_id)

    async def settle(self) -> None:
        """Waits a little until the coordinator has this node's changes."""
        if self._reporting.is_running:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reporting.finish(), _SETTLE_S)

    async def ids_of(self, group: str) -> list[str]:
        """In order. Raises RefusedError if the group's offsets are another kind of consumer's."""
        await self.settle()
        return list(await ask_coordinator(self._leaders, "member ids", group))

    async def of(self, group: str) -> list[Member]:
        await self.settle()
        return list(map(Member.from_peer, await ask_coordinator(self._leaders, "members", group)))

    async def groups(self) -> dict[str, list[str]]:
        """Those with members, and the topics that these read."""
        await self.settle()
        told = await ask_coordinator(self._leaders, "groups with members")
        return {group: list(topics) for group, topics in told.items()}

    def here(self, group: str, client_id: str) -> Member | None:
        presence = self._presences.get(group, {}).get(client_id)
        return presence.member if presence else None

    def line_to(self, group: str, client_id: str) -> Line | None:
        presence = self._presences.get(group, {}).get(client_id)
        return next(reversed(presence.heard_s)) if presence else None

    async def subscription(
        self, group: str, client_id: str, topic: str, version: int
    ) -> Subscription | None:
        """The client's own, or else the newest in its group. It may be older than `version`.

        Before that, a heartbeat that is on its way gets a moment to arrive.
        """
        deadline_s = self._now_s() + _SETTLE_S
        while True:
            news, own = self._news, self.here(group, client_id)
            known = [own] if own else await self.of(group)
            offered = filter(None, (each.subscriptions.get(topic) for each in known))
            found = max(offered, key=lambda it: (it.version == version, it.version), default=None)
            if (found and found.version >= version) or self._now_s() >= deadline_s:
                return found
            try:
                await asyncio.wait_for(news.wait(), deadline_s - self._now_s())
            except TimeoutError:
                return found

    def _count(self, group: str, growth_bytes: int) -> None:
        self._size_bytes += growth_bytes
        self._tenants_bytes.note(group, growth_bytes)

    def _unseat(self, line: Line, seat: Seat) -> None:
        group, client_id = seat
        self._seats[line].remove(seat)
        if not self._seats[line]:
            del self._seats[line]
        presence = self._presences[group][client_id]
        del presence.heard_s[line]
        self._count(group, -_FURTHER_LINE_BYTES if presence.heard_s else -_size_of(presence.member))
        if not presence.heard_s:
            del self._presences[group][client_id]
            if not self._presences[group]:
                del self._presences[group]
            self._note_change(seat)

    def _note_change(self, seat: Seat) -> None:
        if not self._is_closed:
            self._unreported.add(seat)
            self._report_soon()
            self._tending.start()

    def _report_soon(self) -> None:
        self._is_due = True
        self._reporting.start()

    async def _tend(self) -> None:
        timeout_s, checked_s = self._settings.rocketmq_session_timeout_ms / 1000, self._now_s()
        while self._presences or self._unreported or self._reporting.is_running or not self._token:
            await asyncio.sleep(REPORT_S)
            if self._now_s() - checked_s >= timeout_s / _EXPIRY_CHECKS:
                self._expire((checked_s := self._now_s()) - timeout_s)
            if self._presences or self._unreported or not self._token:
                self._report_soon()

    def _expire(self, before_s: float) -> None:
        for line, seats in list(self._seats.items()):
            for group, client_id in list(seats):
                if self._presences[group][client_id].heard_s[line] < before_s:
                    self._unseat(line, (group, client_id))

    async def _report(self) -> None:
        while self._is_due:
            seats, self._unreported, self._is_due = self._unreported, set(), False
            basis, token, self._token = self._token, self._rng.getrandbits(62) + 1, 0
            if not basis:
                seats = {(group, each) for group, ids in self._presences.items() for each in ids}
            changes = [(*seat, self.here(*seat)) for seat in seats]
            arguments = "report members", self._settings.node_id, basis, token, changes
            try:
                is_taken = await ask_coordinator(self._leaders, *arguments, patience_s=0)
            except RefusedError:
                self._tending.start()
                return
            self._token, self._is_due = token if is_taken else 0, self._is_due or not is_taken

    async def _report_whole(self) -> None:
        """A new coordinator refuses a report that builds on another, and then gets all."""
        if self._presences and not self._is_closed:
            self._report_soon()
            await self._reporting.finish()

    async def _tell_change(self, groups: list[str]) -> None:
        for group in groups:
            for presence in self._presences.get(group, {}).values():
                next(reversed(presence.heard_s)).tell_change(group)

    async def _forget(self, group: str, client_id: str) -> None:
        if presence := self._presences.get(group, {}).get(client_id):
            for line in list(presence.heard_s):
                self._unseat(line, (group, client_id))
        await self.settle()


def _size_of(member: Member) -> int:
    texts = (len(topic) + len(each.text) for topic, each in member.subscriptions.items())
    overhead = MEMBER_OVERHEAD_BYTES + _SUBSCRIPTION_OVERHEAD_BYTES * len(member.subscriptions)
    return overhead + len(member.language) + len(member.start) + sum(texts)


def _log_failure(error: Exception) -> None:
    log.error("A node's consumers could not be reported", exc_info=error)
