"""`core.history`: samples this node's figures, and gathers those of all nodes."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.history import charting
from siltmq._broker.history.charting import Cells, Grid, Series
from siltmq._broker.history.forecasting import Forecast, Layout, forecast
from siltmq._broker.history.lags import Lags, Ledgers
from siltmq._broker.history.reading import Reading, read_disks, take_reading
from siltmq._broker.history.requests import Requests
from siltmq._broker.history.ring import DAY_S, Ring
from siltmq._broker.history.stocktaking import Stocktaking
from siltmq._broker.history.tenant_trails import TenantTrails
from siltmq._broker.history.window import Window
from siltmq._broker.leaders import Method, call_each
from siltmq._broker.limits.usage import Meter
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.tasks import Chore

log = logging.getLogger(__name__)

MAX_SPAN_S = DAY_S
_TIMEOUT_S = 3.0
# A survey rests so many times as long as it took: less while somebody is looking.
_UNWATCHED_REST, _WATCHED_REST, _ASKED_REST = 1000, 50, 5
_WATCHED_S = 600
_INTERVALS_PER_STOCK = 12
_WINDOW, _CELLS, _FORECASTS = "history window", "history cells", "history forecasts"


@dataclass(frozen=True, kw_only=True)
class NodeWindows:
    by_node: dict[int, Window]
    silent_nodes: list[int]
    """They are down, or did not answer."""


@dataclass(frozen=True, kw_only=True)
class Forecasts:
    disks: list[Forecast]
    silent_nodes: list[int]
    """They are down, or did not answer."""


class History:
    def __init__(self, parts: Parts, shards: LocalShards, meter: Meter, ledgers: Ledgers) -> None:
        self.requests = Requests()
        self._parts = parts
        self._shards = shards
        self._settings = shards.environment.settings
        self._clock = shards.environment.clock
        self._now_s = asyncio.get_running_loop().time
        self._node_id = self._settings.node_id
        self._interval_ms = self._settings.history_interval_ms
        self._stock_gap_s = (_INTERVALS_PER_STOCK - 0.5) * self._interval_ms / 1000
        self._lags = Lags(parts, self._node_id, ledgers)
        self._tenants = TenantTrails(meter)
        self._stocktaking = Stocktaking(shards)
        self._samples = Ring[tuple[bytes, int | None]]()
        self._first = take_reading(self._now_s(), shards, parts.messages, self.requests)
        self._watched_until_s = float("-inf")
        self._ticking = Chore(self._keep_ticking, _complain)
        self._sampling = Chore(self._sample, _complain)
        self._surveying = Chore(self._survey, _complain)
        self._methods: dict[str, Method] = {
            _WINDOW: self._tell_window,
            _CELLS: self._tell_cells,
            _FORECASTS: self._tell_forecasts,
        }
        for name, method in self._methods.items():
            parts.leaders.serve(name, method)

    def start(self) -> None:
        """Without it nothing is sampled, and every window reaches back to the node's start."""
        self._keep_reading()
        self._ticking.start()

    async def close(self) -> None:
        for chore in (self._ticking, self._sampling, self._surveying):
            await chore.cancel()

    def read(self) -> Reading:
        reading = take_reading(self._now_s(), self._shards, self._parts.messages, self.requests)
        return reading._replace(disks=read_disks(self._shards))

    def readings(self, seconds: float, most: int) -> list[Reading]:
        """This node's, from a window's start until now, evenly chosen, and about `most`."""
        first, now = self._ends_of_window(seconds)
        samples = self._samples.since(now.at_s - seconds)
        stride = len(samples) // most + 1
        return [first, *(Reading.unpack(each[0]) for _, each in samples[stride::stride]), now]

    async def windows(self, seconds: float) -> NodeWindows:
        """Every node's, until now."""
        answers, silent = await self._ask(self._all_nodes(), _WINDOW, seconds)
        by_node = {
            node: Window.between(node, *map(Reading.from_plain, ends))
            for node, ends in answers.items()
        }
        return NodeWindows(by_node=by_node, silent_nodes=silent)

    async def series(
        self, caller: Caller, span_s: float, node: int | None = None, *, is_own: bool = False
    ) -> Series:
        """With `is_own`, or without Describe on the broker: its tenant's throughput and lag."""
        if not 0 < span_s <= MAX_SPAN_S:
            raise RefusedError(ErrorCode.INVALID_REQUEST, "span must be above 0, and 24 h at most")
        nodes = self._all_nodes()
        if node is not None and node not in nodes:
            raise RefusedError(ErrorCode.RESOURCE_NOT_FOUND, f"there is no node {node}")
        now_ms, sees_all = self._clock(), not is_own and caller.may_on_broker(Operation.DESCRIBE)
        grid = Grid.until(now_ms, max(1, round(span_s * 1000)), self._interval_ms)
        tenant = None if sees_all else (caller.tenant, caller.limits.id)
        asked = nodes if node is None else [node]
        cells, silent = await self._ask(asked, _CELLS, tuple(grid), tenant)
        names = charting.BROKER_SERIES if sees_all else charting.TENANT_SERIES
        series = await charting.join_cells(names, list(cells.values()), grid.points)
        if not (sees_all or _sees_all_lag(caller)):
            series["lag_messages"] = [None] * grid.points
        return Series(
            interval_s=grid.step_ms / 1000,
            times_ms=[min(end_ms, now_ms) for end_ms in grid.ends_ms()],
            series=series,
            silent_nodes=silent,
        )

    async def forecasts(self, caller: Caller) -> Forecasts:
        caller.require_on_broker(Operation.DESCRIBE)
        answers, silent = await self._ask(self._all_nodes(), _FORECASTS)
        names = Forecast.__dataclass_fields__
        rows = (row for rows in answers.values() for row in rows)
        disks = [Forecast(**dict(zip(names, row, strict=False))) for row in rows]
        return Forecasts(disks=disks, silent_nodes=silent)

    async def own_forecasts(self, is_routine: bool = False) -> list[Forecast]:
        """Of this node's disks. A routine call, as a scraper's, makes do with an older count."""
        stocktaking = self._stocktaking
        await stocktaking.refresh(_UNWATCHED_REST if is_routine else _ASKED_REST, self._stock_gap_s)
        assert stocktaking.latest
        at_s, stock = stocktaking.latest
        stocks = [*stocktaking.stocks.since(at_s - DAY_S), (at_s, stock)]
        free_bytes = {disk.directory: disk.free_bytes for disk in read_disks(self._shards)}
        layout = self._layout([disk.directory for disk in stock.disks], free_bytes)
        # Hundreds of different retention times take longer than the loop may be held.
        return await asyncio.to_thread(list, forecast(self._node_id, stocks, layout))

    async def _keep_ticking(self) -> None:
        self._surveying.start()
        await self._tenants.sample(self._now_s(), None)
        while True:
            # At whole multiples, so that all nodes sample together. A timer may fire a bit early.
            wait_ms = self._interval_ms - self._clock() % self._interval_ms
            wait_ms += self._interval_ms * (wait_ms < self._interval_ms / 10)
            await asyncio.sleep(wait_ms / 1000)
            self._sampling.start()

    async def _sample(self) -> None:
        self._keep_reading()
        self._surveying.start()
        await self._tenants.sample(self._now_s(), self._lags.by_tenant)

    def _keep_reading(self) -> None:
        reading = self.read()
        self._samples.add(reading.at_s, (reading.pack(), self._lags.total))

    async def _survey(self) -> None:
        rest = _WATCHED_REST if self._now_s() < self._watched_until_s else _UNWATCHED_REST
        await self._lags.refresh(rest)
        if self._stocktaking.is_due(self._stock_gap_s):
            await self._stocktaking.refresh(rest, self._stock_gap_s)

    def _ends_of_window(self, seconds: float) -> tuple[Reading, Reading]:
        now = self.read()
        samples = self._samples.since(now.at_s - seconds)
        before = Reading.unpack(samples[0][1][0]) if samples else self._first
        return before, now

    def _layout(self, directories: Sequence[str], free_bytes: dict[str, int]) -> Layout:
        environment = self._shards.environment
        spaces, tiers = environment.spaces.values(), environment.tiers
        return Layout(
            devices={each: _device_of(each) for each in directories},
            free_bytes=free_bytes,
            reserves={str(space.directory): space.reserve_bytes for space in spaces},
            full={str(space.directory) for space in spaces if space.is_full},
            leave_after_s={
                tier: after_ms / 1000
                for tier, after_ms in tiers.after_ms.items()
                if tiers.health[tier].is_good
            },
            check_s=self._settings.log_retention_check_interval_ms / 1000,
            least_observed_s=self._stock_gap_s,
        )

    def _all_nodes(self) -> list[int]:
        nodes = self._parts.nodes
        return sorted({self._node_id, *(each.id for each in (*nodes.alive(), *nodes.down()))})

    async def _ask(
        self, nodes: Sequence[int], name: str, *arguments: object
    ) -> tuple[dict[int, Any], list[int]]:
        """The answers by node, and the nodes that gave none."""
        alive = {each.id for each in self._parts.nodes.alive()} - {self._node_id}
        leaders, others = self._parts.leaders, alive.intersection(nodes)
        answers = await call_each(leaders, others, name, *arguments, timeout_s=_TIMEOUT_S)
        if self._node_id in nodes:  # even while etcd doesn't list it as alive
            answers[self._node_id] = await self._methods[name](*arguments)
        return dict(sorted(answers.items())), [node for node in nodes if node not in answers]

    async def _tell_window(self, seconds: float) -> Sequence[object]:
        return [reading.plain() for reading in self._ends_of_window(seconds)]

    async def _tell_cells(self, grid: Sequence[int], tenant: Sequence[str] | None) -> Cells:
        self._watched_until_s = self._now_s() + _WATCHED_S
        epoch_s, slack_s = self._now_s() - self._clock() / 1000, self._interval_ms / 2000
        cover = partial(Grid(*grid).cover, epoch_s=epoch_s, slack_s=slack_s)
        if tenant:
            return charting.tenant_cells(self._tenants.marks_of(*tenant), cover)
        return await charting.broker_cells(self._samples.entries(), cover)

    async def _tell_forecasts(self) -> Sequence[object]:
        return list(map(astuple, await self.own_forecasts()))


def _sees_all_lag(caller: Caller) -> bool:
    """Its tenant's lag is a sum over groups and topics, of which it may not know some."""
    return all(
        caller.may_all(Operation.DESCRIBE, kind) for kind in (Resource.GROUP, Resource.TOPIC)
    )


def _device_of(directory: str) -> object:
    try:
        return Path(directory).stat().st_dev
    except OSError:
        return directory


def _complain(error: Exception) -> None:
    log.error("The history of this node's figures has a gap", exc_info=error)
