"""What siltmq's nodes did during a replay: the difference between two readings of /metrics."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from siltmq._traffic.errors import TrafficError

_FSYNC = "siltmq_fsync_duration_seconds"
_STARTED = "process_start_time_seconds", None
_WANTED = (
    _FSYNC,
    _STARTED[0],
    "siltmq_messages_in_total",
    "siltmq_page_cache_",
    "siltmq_cache_pool_hits",
    "siltmq_cache_pool_misses",
    "siltmq_index_cache_",
    "siltmq_cold_reads_total",
)

Reading = defaultdict[tuple[str, float | None], float]
"""By name and a bucket's bound, summed over other labels."""


@dataclass(frozen=True, kw_only=True)
class BrokerFigures:
    nodes: int
    messages_in: int
    cache_reads: int
    cache_hit_rate: float | None
    """Of the page cache and the pool together."""
    index_reads: int
    index_hit_rate: float | None
    cold_reads: int
    fsyncs: int
    fsync_mean_ms: float | None
    fsync_p99_ms: float | None
    """The bound of its bucket. None also if it lies beyond the last."""
    fsync_buckets: list[tuple[float | None, int]]
    """The fsyncs that took up to so many milliseconds, and more than the bound before."""


class BrokerWatch:
    """`nodes` has a function for each node that returns its /metrics, or raises TrafficError."""

    def __init__(self, nodes: Mapping[str, Callable[[], str]]) -> None:
        self._nodes = nodes
        self._before: dict[str, Reading] = {}
        self.warnings: list[str] = []

    def begin(self) -> None:
        self._before = {url: self._read(url) for url in self._nodes}

    def end(self) -> BrokerFigures | None:
        change: Reading = defaultdict(float)
        nodes = 0
        for url, before in self._before.items():
            try:
                after = self._read(url)
            except TrafficError as error:
                self.warnings.append(f"The figures of {url} are left out: {error}.")
                continue
            is_restarted = abs(after.pop(_STARTED, 0) - before.pop(_STARTED, 0)) > 1
            if is_restarted or any(after[key] < value for key, value in before.items()):
                self.warnings.append(f"{url} restarted, so its figures count only from then.")
                before.clear()
            nodes += 1
            for key, value in after.items():
                change[key] += value - before[key]
        return _figures(change, nodes) if nodes else None

    def _read(self, url: str) -> Reading:
        # Parsing is slow, and there may be thousands of other series.
        lines = [line for line in self._nodes[url]().splitlines() if line.startswith(_WANTED)]
        reading: Reading = defaultdict(float)
        try:
            for family in text_string_to_metric_families("\n".join(lines)):
                for sample in family.samples:
                    bound = sample.labels.get("le")
                    reading[sample.name, None if bound is None else float(bound)] += sample.value
        except ValueError:
            raise TrafficError(f"{url} doesn't answer in Prometheus's format") from None
        if (f"{_FSYNC}_count", None) not in reading:
            raise TrafficError(
                f"{url} shows no figures of a siltmq broker; the user needs Describe on the cluster"
            )
        return reading


def _figures(change: Reading, nodes: int) -> BrokerFigures:
    def total(*names: str) -> int:
        return round(sum(change[f"siltmq_{name}_total", None] for name in names))

    cache_hits = total("page_cache_hits", "cache_pool_hits")
    cache_reads = cache_hits + total("page_cache_misses", "cache_pool_misses")
    index_reads = total("index_cache_hits", "index_cache_misses")
    fsyncs = round(change[f"{_FSYNC}_count", None])
    cumulative = sorted((bound, n) for (_, bound), n in change.items() if bound is not None)
    bounds_ms = [None if math.isinf(bound) else bound * 1000 for bound, _ in cumulative]
    counts = [round(count) for _, count in cumulative]
    high = (ms for ms, count in zip(bounds_ms, counts, strict=True) if count >= 0.99 * fsyncs)
    steps = (count - below for count, below in zip(counts, [0, *counts], strict=False))
    return BrokerFigures(
        nodes=nodes,
        messages_in=total("messages_in"),
        cache_reads=cache_reads,
        cache_hit_rate=cache_hits / cache_reads if cache_reads else None,
        index_reads=index_reads,
        index_hit_rate=total("index_cache_hits") / index_reads if index_reads else None,
        cold_reads=total("cold_reads"),
        fsyncs=fsyncs,
        fsync_mean_ms=1000 * change[f"{_FSYNC}_sum", None] / fsyncs if fsyncs else None,
        fsync_p99_ms=next(high, None) if fsyncs else None,
        fsync_buckets=list(zip(bounds_ms, steps, strict=True)),
    )
