"""Tenants against their limits. Whoever is no administrator sees only its own."""

import asyncio
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.model import Tenant
from siltmq._broker.core import BrokerCore
from siltmq._broker.limits.usage import Usage
from siltmq._http.admission.rules import Calling, needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.dashboard.paging import Skipped, slice_of

_TENANTS_PER_PAGE = 12
_RATE_SPAN_S = 180
"""Among very many tenants, each is sampled only every 150 s."""


class Gauge(NamedTuple):
    label: str
    unit: str
    used: float | None
    limit: float | None
    refusals: int = 0
    throttled_ms: int = 0


class Standing(NamedTuple):
    name: str
    priority: str
    gauges: list[Gauge]
    is_complete: bool


def tenant_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/tenants")
    @needs_login
    async def tenants_page(
        request: Request, caller: Calling, search: str = "", after: Skipped = 0
    ) -> Response:
        tenants, wanted = [caller.limits], search.strip().casefold()
        if caller.is_admin:
            every = core.access.tenants.describe_all(caller)
            tenants = [tenant for tenant in every if wanted in tenant.name.casefold()]
        page = slice_of(tenants, after, _TENANTS_PER_PAGE)
        callers = [caller.acting_in(tenant.name) for tenant in page.rows]
        standings = await asyncio.gather(*(_standing(core, each) for each in callers))
        return await render(request, "tenants.html", page=page, standings=standings)

    return router


async def _standing(core: BrokerCore, caller: Caller) -> Standing:
    tenant = caller.limits
    (usages, is_complete), history = await asyncio.gather(
        core.limits.usage.everywhere(tenant.name),
        core.history.series(caller, _RATE_SPAN_S, is_own=True),
    )
    produced, fetched = (
        next((rate for rate in reversed(history.series[name]) if rate is not None), None)
        for name in ("bytes_in_per_s", "bytes_out_per_s")
    )
    pool_bytes = core.settings.cache_bytes * len(core.nodes.alive())
    gauges = _gauges(tenant, usages.get(tenant.name, Usage()), produced, fetched, pool_bytes)
    return Standing(tenant.name, tenant.priority, gauges, is_complete)


def _gauges(
    tenant: Tenant, usage: Usage, produced: float | None, fetched: float | None, pool_bytes: int
) -> list[Gauge]:
    def ceiling(label: str, name: str, unit: str = "") -> Gauge:
        limit = getattr(tenant, f"max_{name}")
        return Gauge(label, unit, getattr(usage, name), limit, usage.refusals[name])

    def rate(label: str, used: float | None, limit: int | None, throttled_ms: int) -> Gauge:
        return Gauge(label, "bytes/s", used, limit, throttled_ms=throttled_ms)

    cache_limit = tenant.cache_share and tenant.cache_share * pool_bytes
    return [
        rate("Produce rate", produced, tenant.produce_bytes_per_s, usage.produce_throttled_ms),
        rate("Fetch rate", fetched, tenant.fetch_bytes_per_s, usage.fetch_throttled_ms),
        ceiling("Stored", "stored_bytes", "bytes"),
        Gauge("Cache", "bytes", usage.cache_bytes, cache_limit),
        ceiling("Queues", "queues"),
        ceiling("Connections", "connections"),
        ceiling("Timers", "pending_timers"),
        ceiling("Groups", "groups"),
        ceiling("Transactional ids", "transactional_ids"),
    ]
