"""Each tenant's own throughput and lag over time. One that is idle costs nothing more."""

from collections.abc import Mapping
from typing import NamedTuple

from siltmq._broker.history.ring import FINE_SAMPLES, Ring
from siltmq._broker.limits.usage import Meter
from siltmq._loop.turns import Turns

# With more tenants than this, each is sampled less finely, so that memory hardly grows.
_FINE_TENANTS = 16
_MAX_THINNING = 30
_COARSE_GAP_S = 120


class Mark(NamedTuple):
    messages_in: int
    bytes_in: int
    messages_out: int
    bytes_out: int
    lag: int | None


class _Trail(NamedTuple):
    tenant_id: str
    marks: Ring[Mark]


class TenantTrails:
    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._trails: dict[str, _Trail] = {}
        self._thinning = 1
        self._rounds = 0
        self._sampled_s = 0.0

    async def sample(self, at_s: float, lags: Mapping[str, int] | None) -> None:
        self._rounds += 1
        if self._rounds % self._thinning:
            return
        tenants, trails, turns = self._meter.tenant_ids(), {}, Turns()
        self._thinning = min(1 + len(tenants) // _FINE_TENANTS, _MAX_THINNING)
        for name, tenant_id in tenants.items():
            trail = self._trails.get(name)
            if trail is None or trail.tenant_id != tenant_id:
                trail = _Trail(tenant_id, self._new_ring())
            mark = Mark(*self._meter.traffic_of(name), None if lags is None else lags.get(name, 0))
            latest = trail.marks.latest
            if latest is None or latest[1] != mark:
                if latest and latest[0] < self._sampled_s:  # until then, nothing had changed
                    trail.marks.add(self._sampled_s, latest[1])
                trail.marks.add(at_s, mark)
            trails[name] = trail
            await turns.step()
        self._trails, self._sampled_s = trails, at_s

    def marks_of(self, tenant: str, tenant_id: str) -> list[tuple[float, Mark]]:
        """Not those of an earlier tenant of that name."""
        trail = self._trails.get(tenant)
        if trail is None or trail.tenant_id != tenant_id:
            return []
        marks = trail.marks.entries()
        return marks + [(self._sampled_s, marks[-1][1])] * (marks[-1][0] < self._sampled_s)

    def _new_ring(self) -> Ring[Mark]:
        return Ring(FINE_SAMPLES // self._thinning, _COARSE_GAP_S * self._thinning)
