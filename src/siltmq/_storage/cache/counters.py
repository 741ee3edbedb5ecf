"""What the read path counts."""

from dataclasses import dataclass, field

from siltmq._histogram import Histogram


@dataclass(slots=True)
class Lookups:
    hits: int = 0
    misses: int = 0


@dataclass(slots=True)
class ColdReads:
    """The reads that went to one tier's disk or store."""

    count: int = 0
    errors: int = 0
    size_bytes: int = 0
    durations: Histogram = field(default_factory=Histogram)


@dataclass(slots=True)
class CacheCounters:
    pool: Lookups = field(default_factory=Lookups)
    page_cache: Lookups = field(default_factory=Lookups)
    index: Lookups = field(default_factory=Lookups)
    cold_reads: dict[str, ColdReads] = field(
        default_factory=lambda: {tier: ColdReads() for tier in ("hot", "warm", "cold")}
    )
