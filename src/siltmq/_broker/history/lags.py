"""Consumers' lag over time, on the node that coordinates groups."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.history.ring import Ring, SurveyPace
from siltmq._broker.history.window import GroupLag, Lag
from siltmq._broker.parts import Parts
from siltmq._errors import RefusedError
from siltmq._kernels.ledger import Ledger

Ledgers = Callable[[], Awaitable[Mapping[int, Ledger]]]
"""Gives the queue tables of all data shards, wherever they are led."""

_LARGEST = 32


class _Survey(NamedTuple):
    total: int
    pairs: tuple[tuple[str, str], ...]
    lags: tuple[int, ...]


class Lags:
    def __init__(self, parts: Parts, node_id: int, ledgers: Ledgers) -> None:
        self._pace = SurveyPace()
        self.by_tenant: Mapping[str, int] | None = None
        """None unless this node coordinates groups."""
        self._parts = parts
        self._node_id = node_id
        self._ledgers = ledgers
        self._surveys = Ring[_Survey | None]()
        self._pairs: dict[tuple[str, str], tuple[str, str]] = {}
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
                survey, latest = await self._survey(), self._surveys.latest
                self._surveys.add(now_s(), latest[1] if latest and latest[1] == survey else survey)
                self._pace.note(began_s, now_s())

    def since(self, at_s: float) -> Lag | None:
        entries = self._surveys.since(at_s)
        known = [(time_s, survey) for time_s, survey in entries if survey]
        if not (known and entries[-1][1]):
            return None
        (first_s, first), (last_s, last) = known[0], known[-1]
        before = dict(zip(first.pairs, first.lags, strict=True))
        largest = [
            GroupLag(*pair, before.get(pair), lag)
            for pair, lag in zip(last.pairs, last.lags, strict=True)
        ]
        return Lag(last_s - first_s, first.total, last.total, largest)

    async def _survey(self) -> _Survey | None:
        groups = self._parts.groups
        if not self._is_coordinator():
            self.by_tenant = None
            return None
        ledgers = await self._ledgers() if len(groups) else {}
        largest, totals = await groups.survey_lags(ledgers.values(), _LARGEST)
        self.by_tenant = {tenant or DEFAULT_TENANT: lag for tenant, lag in totals.items()}
        # Surveys mostly list the same pairs, and then share them.
        pairs = [(group, sys.intern(topic.name)) for group, topic, _ in largest]
        self._pairs = {pair: self._pairs.get(pair, pair) for pair in pairs}
        lags = tuple(lag for _, _, lag in largest)
        return _Survey(sum(totals.values()), tuple(self._pairs.values()), lags)

    def _is_coordinator(self) -> bool:
        try:
            self._parts.groups.check_available()
            return self._parts.nodes.coordinator().id == self._node_id
        except RefusedError:
            return False
