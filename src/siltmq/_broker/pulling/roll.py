"""The coordinator's side of membership: it joins the nodes' reports, so that all give one list."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from siltmq._broker.groups.attendance import Attendance, Member
from siltmq._broker.leaders import serve_as_coordinator
from siltmq._broker.parts import Parts
from siltmq._errors import RefusedError
from siltmq._loop.tasks import Chore

log = logging.getLogger(__name__)

REPORT_S = 1.0
"""A node with members reports this often, even if nothing has changed."""
_SILENT_S = 5.0
# The members of a node that has died keep their partitions while they look for another.
_ORPHANED_S = 45.0
_CALL_S = 2.0


class Roll:
    def __init__(self, parts: Parts) -> None:
        self._groups = parts.groups
        self._leaders = leaders = parts.leaders
        self._nodes = parts.nodes
        self._now_s = asyncio.get_running_loop().time
        self._heard_s: dict[int, float] = {}
        self._completed: Attendance | None = None
        self._changed: set[str] = set()
        self._calling = Chore(self._call_nodes, _log_failure)
        self._announcing = Chore(self._announce, _log_failure)
        self._watching = Chore(self._watch, _log_failure)
        serve_as_coordinator(leaders, "report members", self._take_report)
        serve_as_coordinator(leaders, "dismiss member", self._dismiss)
        serve_as_coordinator(leaders, "member ids", self._tell_ids)
        serve_as_coordinator(leaders, "members", self._tell_members)
        serve_as_coordinator(leaders, "groups with members", self._tell_groups)

    async def close(self) -> None:
        for chore in (self._watching, self._announcing, self._calling):
            await chore.cancel()

    async def complete(self) -> Attendance:
        """A new coordinator first hears from every node, or it would tell of too few members."""
        while (attendance := self._groups.attendance) is not self._completed:
            self._calling.start()
            await self._calling.finish()
        return attendance

    async def _call_nodes(self) -> None:
        with suppress(RefusedError):
            attendance = self._groups.attendance
            unheard = {node.id for node in self._nodes.alive()} - attendance.tokens.keys()
            await asyncio.gather(*(self._tell(node, "report members now") for node in unheard))
            self._completed = attendance

    async def _take_report(
        self, node: int, basis: int, token: int, changes: Sequence[tuple[str, str, Any]]
    ) -> bool:
        """Without a basis it is whole. False if the basis is not the last that was taken."""
        attendance = self._groups.attendance
        if basis and attendance.tokens.get(node) != basis:
            return False
        attendance.tokens[node], self._heard_s[node] = token, self._now_s()
        gone = set() if basis else set(attendance.seats_at(node))
        for group, client_id, fields in changes:
            if fields is None:
                gone.add((group, client_id))
                continue
            gone.discard((group, client_id))
            if attendance.put(group, Member.from_peer(fields)):
                self._note_change([group])
        self._note_change([seat[0] for seat in gone if attendance.remove(node, *seat)])
        self._watching.start()
        return True

    async def _dismiss(self, group: str, client_id: str) -> None:
        attendance = await self.complete()
        nodes = attendance.nodes_of(group, client_id)
        await asyncio.gather(*(self._tell(n, "member has left", group, client_id) for n in nodes))
        for node in self._silent_nodes(_SILENT_S) & nodes:
            self._drop(attendance, node, [(group, client_id)])

    async def _tell_ids(self, group: str) -> list[str]:
        attendance = await self.complete()
        if attendance.has_committers(group):
            self._groups.check_open_to_pulling(group)
        return sorted(member.client_id for member in attendance.members(group))

    async def _tell_members(self, group: str) -> list[Member]:
        return sorted((await self.complete()).members(group), key=lambda each: each.client_id)

    async def _tell_groups(self) -> dict[str, list[str]]:
        attendance = await self.complete()
        return {
            group: sorted({t for each in attendance.members(group) for t in each.subscriptions})
            for group in attendance.groups()
        }

    async def _watch(self) -> None:
        with suppress(RefusedError):
            while (attendance := self._groups.attendance).groups():
                silent, dead = self._silent_nodes(_SILENT_S), self._silent_nodes(_ORPHANED_S)
                for node in silent:
                    seats = attendance.seats_at(node)
                    moved = [seat for seat in seats if attendance.nodes_of(*seat) - silent]
                    self._drop(attendance, node, seats if node in dead else moved)
                await asyncio.sleep(REPORT_S)

    def _silent_nodes(self, for_s: float) -> set[int]:
        return {node for node, at_s in self._heard_s.items() if at_s + for_s < self._now_s()}

    def _drop(self, attendance: Attendance, node: int, seats: Sequence[tuple[str, str]]) -> None:
        if seats:
            attendance.tokens.pop(node, None)  # if it lives, it reports all again
            self._note_change([seat[0] for seat in seats if attendance.remove(node, *seat)])

    def _note_change(self, groups: Iterable[str]) -> None:
        self._changed.update(groups)
        if self._changed:
            self._announcing.start()

    async def _announce(self) -> None:
        with suppress(RefusedError):
            while self._changed:
                changed, self._changed, by_node = self._changed, set(), defaultdict(list)
                for group in changed:
                    for node in self._groups.attendance.nodes_of(group):
                        by_node[node].append(group)
                calls = (self._tell(n, "members have changed", its) for n, its in by_node.items())
                await asyncio.gather(*calls)

    async def _tell(self, node: int, name: str, *arguments: object) -> None:
        with suppress(RefusedError):
            await self._leaders.call(node, name, *arguments, timeout_s=_CALL_S)


def _log_failure(error: Exception) -> None:
    log.error("The list of a group's members could not be kept", exc_info=error)
