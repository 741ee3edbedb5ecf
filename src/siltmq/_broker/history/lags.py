"""The lag of each tenant's consumers, on the node that coordinates groups."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.history.ring import SurveyPace
from siltmq._broker.parts import Parts
from siltmq._errors import RefusedError
from siltmq._kernels.ledger import Ledger

Ledgers = Callable[[], Awaitable[Mapping[int, Ledger]]]
"""Gives the queue tables of all data shards, wherever they are led."""


class Lags:
    def __init__(self, parts: Parts, node_id: int, ledgers: Ledgers) -> None:
        self._pace = SurveyPace()
        self.by_tenant: Mapping[str, int] | None = None
        """None unless this node coordinates groups."""
        self._parts = parts
        self._node_id = node_id
        self._ledgers = ledgers
        self._surveying = asyncio.Lock()

    @property
    def total(self) -> int | None:
        return None if self.by_tenant is None else sum(self.by_tenant.values())

    async def refresh(self, rest_factor: int) -> None:
        """Unless the last survey is too recent for what it cost, and groups have not moved."""
        now_s = asyncio.get_running_loop().time
        async with self._surveying:
            # Or a node that has lost the groups would show their last lag for up to half an hour.
            has_moved = self._is_coordinator() != (self.by_tenant is not None)
            if self._pace.is_due(began_s := now_s(), rest_factor) or has_moved:
                self.by_tenant = await self._survey() if self._is_coordinator() else None
                self._pace.note(began_s, now_s())

    async def _survey(self) -> Mapping[str, int]:
        groups = self._parts.groups
        ledgers = await self._ledgers() if len(groups) else {}
        totals = await groups.lag_by_tenant(ledgers.values())
        return {tenant or DEFAULT_TENANT: lag for tenant, lag in totals.items()}

    def _is_coordinator(self) -> bool:
        try:
            self._parts.groups.check_available()
            return self._parts.nodes.coordinator().id == self._node_id
        except RefusedError:
            return False
