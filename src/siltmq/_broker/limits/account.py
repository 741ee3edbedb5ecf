"""One tenant's limits on this node, and its figures since the node started."""

from dataclasses import dataclass, field
from math import inf

from siltmq._broker.access.model import Tenant
from siltmq._broker.limits.bucket import Bucket
from siltmq._broker.limits.rate import Rate

MAX_QUOTA_BUCKETS = 10_000
_SWEEP_S = 1.0
_BREAK_S = 10.0


@dataclass(slots=True)
class Flow:
    """Into the broker, or out of it."""

    size_bytes: int = 0
    messages: int = 0
    throttled_s: float = 0
    """The time in which any client was held up."""
    rate: Rate | None = None
    throttled_until_s: float = -inf
    spell_began_s: float = 0
    spell_throttled_s: float = 0
    """The part of `throttled_s` that came since the last long break."""
    _quotas: dict[int | None, Bucket] = field(default_factory=dict)
    _swept_s: float = 0

    def limit_to(self, bytes_per_s: int | None, now_s: float) -> None:
        if bytes_per_s is None:
            self.rate = None
        elif self.rate is None:
            self.rate = Rate(bytes_per_s, now_s)
        elif self.rate.bytes_per_s != bytes_per_s:
            self.rate.change(bytes_per_s, now_s)

    def note_wait(self, wait_ms: int, now_s: float) -> None:
        if (until_s := now_s + wait_ms / 1000) > self.throttled_until_s:
            if now_s - self.throttled_until_s > _BREAK_S:
                self.spell_began_s, self.spell_throttled_s = now_s, 0
            added_s = until_s - max(now_s, self.throttled_until_s)
            self.throttled_s += added_s
            self.spell_throttled_s += added_s
            self.throttled_until_s = until_s

    def quota_bucket(self, sharers: object, bytes_per_s: float, now_s: float) -> Bucket:
        """Clients choose their ids, so past a bound the new ones share a bucket."""
        key: int | None = hash(sharers)
        if key not in self._quotas and len(self._quotas) >= MAX_QUOTA_BUCKETS:
            self._sweep(now_s)
            key = key if len(self._quotas) < MAX_QUOTA_BUCKETS else None
        if (bucket := self._quotas.get(key)) is None:
            bucket = self._quotas[key] = Bucket(bytes_per_s, now_s)
        elif bucket.bytes_per_s != bytes_per_s:
            bucket.set_rate(bytes_per_s, now_s)
        return bucket

    def forget_quotas(self) -> None:
        self._quotas.clear()

    def _sweep(self, now_s: float) -> None:
        if now_s - self._swept_s >= _SWEEP_S:
            self._swept_s = now_s
            self._quotas = {k: each for k, each in self._quotas.items() if not each.is_full(now_s)}


@dataclass(slots=True)
class Belongings:
    stored_bytes: int = 0
    timers: int = 0
    connections: int = 0


@dataclass(slots=True)
class Account:
    limits: Tenant
    has_quotas: bool = False
    produced: Flow = field(default_factory=Flow)
    fetched: Flow = field(default_factory=Flow)
    here: Belongings = field(default_factory=Belongings)
    """In the shards that this node leads, and on its listeners."""
    elsewhere: Belongings = field(default_factory=Belongings)

    @property
    def limits_room(self) -> bool:
        return (self.limits.max_stored_bytes, self.limits.max_pending_timers) != (None, None)

    @property
    def concerns_other_nodes(self) -> bool:
        has_rate = bool(self.produced.rate or self.fetched.rate)
        return has_rate or self.limits_room or self.limits.max_connections is not None
