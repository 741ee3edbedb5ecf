"""Nodes tell each other what limited tenants use, so that a limit holds for the whole cluster."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from siltmq._broker.leaders import Leaders
from siltmq._broker.limits.account import Account, Belongings, Flow
from siltmq._broker.placement.nodes import Nodes
from siltmq._errors import RefusedError

INTERVAL_S = 1.0
SILENCE_S = 5.0
"""After this a node's figures are dropped, since others have taken its shards and clients over."""
_METHOD = "tenants use"


class TenantReport(NamedTuple):
    """Of one tenant. The bytes are those since the last report."""

    produced_bytes: int = 0
    produce_demand: float = 0
    fetched_bytes: int = 0
    fetch_demand: float = 0
    stored_bytes: int = 0
    timers: int = 0
    connections: int = 0


class Exchange:
    def __init__(
        self, accounts: Mapping[str, Account], leaders: Leaders, nodes: Nodes, node_id: int
    ) -> None:
        self._accounts = accounts
        self._leaders = leaders
        self._nodes = nodes
        self._node_id = node_id
        self._heard: dict[int, tuple[float, dict[str, TenantReport]]] = {}
        self._telling: dict[int, asyncio.Task[None]] = {}
        leaders.serve(_METHOD, self._hear)

    def other_nodes(self) -> list[int]:
        return [node.id for node in self._nodes.alive() if node.id != self._node_id]

    def tell(self) -> None:
        """Call it every `INTERVAL_S`. A node that doesn't answer holds up no other."""
        now_s, reports = asyncio.get_running_loop().time(), []
        for node, (heard_s, old) in list(self._heard.items()):
            if now_s - heard_s > SILENCE_S:
                del self._heard[node]
                self._sum_up(old, now_s)
        for name, account in self._accounts.items():
            if account.concerns_other_nodes and any(report := _report(account, now_s)):
                reports.append((name, tuple(report)))
        for node in self.other_nodes():
            if node not in self._telling:
                self._telling[node] = asyncio.create_task(self._tell(node, reports))

    async def close(self) -> None:
        tasks = list(self._telling.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _tell(self, node: int, reports: Sequence[object]) -> None:
        try:
            with suppress(RefusedError):
                await self._leaders.call(node, _METHOD, self._node_id, reports, timeout_s=SILENCE_S)
        finally:
            del self._telling[node]

    async def _hear(self, node: int, rows: Sequence[tuple[str, Sequence[int]]]) -> None:
        now_s = asyncio.get_running_loop().time()
        new = {name: TenantReport(*fields) for name, fields in rows}
        _, old = self._heard.get(node, (now_s, {}))
        self._heard[node] = now_s, new
        for name, report in new.items():
            if account := self._accounts.get(name):
                if rate := account.produced.rate:
                    rate.note_spent_elsewhere(report.produced_bytes, now_s)
                if rate := account.fetched.rate:
                    rate.note_spent_elsewhere(report.fetched_bytes, now_s)
        self._sum_up(old | new, now_s)

    def _sum_up(self, changed: Mapping[str, TenantReport], now_s: float) -> None:
        for name in changed:
            if (account := self._accounts.get(name)) is None:
                continue
            reports = [each[name] for _, each in self._heard.values() if name in each]
            account.elsewhere = Belongings(
                sum(report.stored_bytes for report in reports),
                sum(report.timers for report in reports),
                sum(report.connections for report in reports),
            )
            if rate := account.produced.rate:
                rate.share_with([report.produce_demand for report in reports], now_s)
            if rate := account.fetched.rate:
                rate.share_with([report.fetch_demand for report in reports], now_s)


def _report(account: Account, now_s: float) -> TenantReport:
    def spent(flow: Flow) -> tuple[int, float]:
        return flow.rate.report(now_s) if flow.rate else (0, 0)

    here = account.here
    stock = (here.stored_bytes, here.timers) if account.limits_room else (0, 0)
    return TenantReport(*spent(account.produced), *spent(account.fetched), *stock, here.connections)
