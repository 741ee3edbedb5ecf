"""Changes the records about access, through the catalog's leader.

A change is planned on the node that was asked, against the leader's version of the state. The
leader appends it only if that is still the version, and else it is planned again. So what a plan
has checked, the caller's rights included, is true when it commits.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from siltmq._broker.access import names
from siltmq._broker.access.records import version_record
from siltmq._broker.catalog.records import group_record
from siltmq._broker.catalog.state import pages
from siltmq._broker.journal import JournalWriter, Record
from siltmq._broker.leaders import OwnLeaders, call_each
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import CATALOG_SHARD
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._loop.polling import until
from siltmq._loop.tasks import ShieldedTasks

Plan = Callable[[], Sequence[Record]]
"""It reads the state and changes nothing, and may run several times. Raises RefusedError."""

_PATIENCE_S = 8.0
_SPREAD_S = 1.0
_POLL_S = 0.002
_TRIES = 200
_MAX_WAITING = 1000
_UNSETTLED = ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.KAFKA_STORAGE_ERROR


class AccessEditor:
    def __init__(self, parts: Parts, node_id: int) -> None:
        self._parts = parts
        self._state = parts.catalog.access
        self._node_id = node_id
        self._planning = asyncio.Lock()
        self._appending = asyncio.Lock()
        self._waiting = 0
        self._errands = ShieldedTasks()
        parts.leaders.serve("access version", self._tell_version)
        parts.leaders.serve("change access", self._append_to_its_end)
        parts.leaders.serve("reach access", self._reach)

    async def change(
        self,
        plan: Plan,
        vacant_tenant: str | None = None,
        prepare: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """When it returns this node has the change, as has each other that answers in a second.

        `vacant_tenant` is being made or removed: it must have no topics, and its groups' settings
        go. `prepare` runs between a plan and its commit.
        """
        if self._waiting >= _MAX_WAITING:
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "too many changes are waiting")
        self._waiting += 1
        try:
            async with self._planning:
                version = await self._commit(plan, vacant_tenant, prepare)
        finally:
            self._waiting -= 1
        if version:
            leaders, nodes = self._parts.leaders, self._other_nodes()
            await call_each(leaders, nodes, "reach access", version, timeout_s=_SPREAD_S)

    async def catch_up(self) -> None:
        """With the catalog's leader. Raises RefusedError."""
        await self._reach(await self._ask("access version"))

    async def finish_changes(self) -> None:
        await self._errands.finish()

    def refuse_if_it_has_topics(self, tenant: str) -> None:
        page = next(pages(self._parts.catalog.routes, names.prefix_of(tenant)), [])
        if own := [names.strip(r.name) for r in page if names.tenant_of(r.name) == tenant]:
            message = f"tenant {tenant} still has topics, such as {own[0]}; delete them first"
            raise RefusedError(ErrorCode.POLICY_VIOLATION, message)

    def _other_nodes(self) -> list[int]:
        return [node.id for node in self._parts.nodes.alive() if node.id != self._node_id]

    async def _commit(
        self, plan: Plan, vacant_tenant: str | None, prepare: Callable[[], Awaitable[None]] | None
    ) -> int:
        for _ in range(_TRIES):
            await self.catch_up()
            version, records = self._state.version, plan()
            if not records:
                return 0
            if prepare:
                await prepare()
            if await self._ask("change access", version, records, vacant_tenant):
                with suppress(RefusedError):  # the change is made, whenever it shows here
                    await self._reach(version + 1)
                return version + 1
        raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "other changes keep coming first")

    async def _ask(self, method: str, *arguments: object) -> Any:
        leaders = self._parts.leaders
        try:
            return await leaders.ask(CATALOG_SHARD, method, *arguments, patience_s=_PATIENCE_S)
        except RefusedError as refusal:
            if refusal.code in _UNSETTLED and not isinstance(leaders, OwnLeaders):
                raise RefusedError(ErrorCode.NOT_CONTROLLER, reason_for_client(refusal)) from None
            raise

    async def _reach(self, version: int) -> None:
        if not await until(lambda: self._state.version >= version, _PATIENCE_S, _POLL_S):
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "this node's catalog is behind")

    async def _tell_version(self) -> int:
        async with self._appending:
            self._parts.catalog_writer()
            return self._state.version

    async def _append_to_its_end(
        self, version: int, records: Sequence[Record], vacant_tenant: str | None
    ) -> bool:
        return await self._errands.run(self._append(version, records, vacant_tenant))

    async def _append(
        self, version: int, records: Sequence[Record], vacant_tenant: str | None
    ) -> bool:
        async with self._appending:
            journal = self._parts.catalog_writer()
            if version != self._state.version:
                return False
            records = [*records, version_record(version + 1)]
            if vacant_tenant:
                await self._append_if_vacant(journal, records, vacant_tenant)
            else:
                await journal.append(records)
            return True

    async def _append_if_vacant(
        self, journal: JournalWriter, records: list[Record], tenant: str
    ) -> None:
        """Topics and groups' settings have no part in the version, so they are looked at here."""
        self._state.closing.add(tenant)
        try:
            await self._parts.topics.editor.finish_changes()
            self.refuse_if_it_has_topics(tenant)
            configured = self._parts.catalog.group_overrides
            own = [group_record(each, {}) for each in configured if names.tenant_of(each) == tenant]
            await journal.append(own + records)
        finally:
            self._state.closing.discard(tenant)
