"""The front page: health, recent figures, and the busiest topics."""

import asyncio
from dataclasses import replace
from typing import Literal

from fastapi import APIRouter, Request, Response

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.history import Series
from siltmq._config.units import SECOND_MS, TIME
from siltmq._http.admission.rules import Calling, needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.links import TENANT_PARAMETER

_BUSIEST_TOPICS = 10
_RECENT_POINTS = 3

Span = Literal["5m", "15m", "1h", "6h", "24h"]


def overview_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/")
    @needs_login
    async def overview_page(
        request: Request, caller: Calling, span: Span = "15m", node: int | None = None
    ) -> Response:
        is_of_tenant = bool(request.query_params.get(TENANT_PARAMETER))
        is_whole = caller.may_on_broker(Operation.DESCRIBE) and not is_of_tenant
        span_s = float(TIME.read(span) / SECOND_MS)
        history, busiest, forecasts = await asyncio.gather(
            core.history.series(caller, span_s, node, is_own=not is_whole),
            core.inventory.topics(caller, order="busiest", limit=_BUSIEST_TOPICS),
            core.history.forecasts(caller) if is_whole else asyncio.sleep(0),
        )
        down = [each.id for each in core.nodes.down()]
        return await render(
            request,
            "overview.html",
            is_whole=is_whole,
            span=span,
            node=node,
            node_ids=sorted([*down, *(each.id for each in core.nodes.alive())]) if is_whole else [],
            own_node=core.node_id,
            problems=[*core.problems(), *(f"node {n} is down" for n in down)] if is_whole else [],
            history=_without_empty_start(history),
            now={name: _recent(values) for name, values in history.series.items()},
            busiest=busiest,
            disks=forecasts.disks if forecasts else [],
        )

    return router


def _without_empty_start(history: Series) -> Series:
    """A broker that has just started fills its charts with what there is."""
    rates = history.series["messages_in_per_s"]
    first = next((index for index, rate in enumerate(rates) if rate is not None), 0)
    series = {name: values[first:] for name, values in history.series.items()}
    return replace(history, times_ms=history.times_ms[first:], series=series)


def _recent(values: list[float | None]) -> float | None:
    return next((each for each in values[: -_RECENT_POINTS - 1 : -1] if each is not None), None)
