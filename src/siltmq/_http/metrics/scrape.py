"""Prometheus metrics. The hot path bumps plain counters, which are read here at each scrape."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import split, strip
from siltmq._broker.core import BrokerCore
from siltmq._broker.history import Forecast
from siltmq._broker.statistics import (
    ReplicationStatistics,
    Statistics,
    gather_replication,
    largest_lags,
)
from siltmq._broker.work import WorkFigures
from siltmq._histogram import Histogram
from siltmq._http.metrics.families import counter, counters, gauge, gauges, histograms
from siltmq._http.metrics.queues import queue_metrics
from siltmq._http.metrics.requests import FrontEnds, request_metrics
from siltmq._http.metrics.tenants import tenant_metrics
from siltmq._version import VERSION

# There may be a million pairs of group and topic, and Prometheus pays for each series.
MAX_LAG_SERIES = 2000
_AUDITED_OUTCOMES = "allowed", "denied", "done", "failed"


async def render_metrics(
    core: BrokerCore, front_ends: FrontEnds, caller: Caller, topics: Sequence[str] = ()
) -> bytes:
    """Prometheus's text format. No registry is used, since one process may hold several brokers."""
    sees_all = caller.may_on_broker(Operation.DESCRIBE)
    metrics = await (_of_broker(core, front_ends) if sees_all else _of_caller(core, caller))
    metrics += await queue_metrics(core, caller, topics)
    # Thousands of series take longer to write than the loop may be held.
    return await asyncio.to_thread(generate_latest, _Gathered(metrics, of_process=sees_all))


async def _of_caller(core: BrokerCore, caller: Caller) -> list[Metric]:
    """Nothing that another tenant adds to."""
    lags = await largest_lags(core, MAX_LAG_SERIES, partial(caller.sees, Resource.GROUP))
    seen = {pair: lag for pair, lag in lags.items() if caller.sees(Resource.TOPIC, pair[1])}
    return [_lags(seen), *await tenant_metrics(core, caller.tenant)]


async def _of_broker(core: BrokerCore, front_ends: FrontEnds) -> list[Metric]:
    lags = await largest_lags(core, MAX_LAG_SERIES)
    replication = await gather_replication(core)
    disks = await core.history.own_forecasts(is_routine=True)
    statistics = core.statistics()
    audited = {each: core.access.audit.totals[each] for each in _AUDITED_OUTCOMES}
    return [
        gauges("build_info", "The running version.", ["version"], {(VERSION,): 1}),
        gauge("problems", "Reasons for which /healthz fails.", len(core.problems())),
        *_traffic(statistics),
        *request_metrics(core, front_ends),
        *_storage(statistics),
        *_cache(statistics),
        *_devices(statistics),
        *_disks(disks),
        *_topics_and_groups(statistics),
        _lags(lags),
        counter("trace_dropped_events", "Events that no trace has.", core.tracer.dropped_events),
        *_work(core.work.figures()),
        *_replication(replication),
        *await tenant_metrics(core),
        counters("audit_events", "Acts, denials and failed logins.", "outcome", audited),
        *_tls(core),
    ]


class _Gathered(Collector):
    def __init__(self, metrics: list[Metric], of_process: bool) -> None:
        self._metrics = metrics
        self._of_process = of_process

    def collect(self) -> Iterator[Metric]:
        yield from self._metrics
        if self._of_process:
            yield from ProcessCollector(registry=None).collect()


def _traffic(statistics: Statistics) -> Iterator[Metric]:
    yield counter("messages_in", "Messages accepted from producers.", statistics.messages_in)
    yield counter("messages_out", "Messages sent to consumers.", statistics.messages_out)
    yield counter("in_bytes", "Bytes of batches accepted from producers.", statistics.bytes_in)
    yield counter("out_bytes", "Bytes of batches sent to consumers.", statistics.bytes_out)


def _storage(statistics: Statistics) -> Iterator[Metric]:
    yield counter("disk_write_bytes", "Bytes written to the logs.", statistics.disk_write_bytes)
    yield counter(
        "settle_write_bytes", "Bytes of settled files written.", statistics.settle_write_bytes
    )
    yield counter(
        "settle_scratch_bytes",
        "Bytes of scratch files written, never synced.",
        statistics.settle_scratch_bytes,
    )
    yield gauge(
        "unsettled_bytes", "Bytes of sealed segments yet to settle.", statistics.unsettled_bytes
    )
    yield counter("tier_move_bytes", "Bytes moved to another tier.", statistics.moved_bytes)
    yield gauges(
        "tier_size_bytes",
        "Bytes on a tier.",
        ["tier"],
        {(tier,): size for tier, size in statistics.size_by_tier.items()},
    )
    yield histograms("fsync_duration_seconds", "Time per log fsync.", [], {(): statistics.fsyncs})
    yield gauge("unwritable_shards", "Shards that take no writes.", statistics.unwritable_shards)
    yield gauges(
        "directory_size_bytes",
        "Bytes of segments and settled files in a data directory.",
        ["directory"],
        {(str(path),): size for path, size in statistics.size_by_directory.items()},
    )


def _cache(statistics: Statistics) -> Iterator[Metric]:
    cache = statistics.cache
    for name, what, lookups in (
        ("cache_pool", "Reads of messages behind the hot window", cache.pool),
        ("page_cache", "Reads of messages in the hot window", cache.page_cache),
        ("index_cache", "Look-ups of an index block", cache.index),
    ):
        yield counter(f"{name}_hits", f"{what} that found it in memory.", lookups.hits)
        yield counter(f"{name}_misses", f"{what} that did not.", lookups.misses)
    sizes: dict[tuple[str, ...], int] = {
        (kind,): size for kind, size in statistics.cache_bytes_by_kind.items()
    }
    yield gauges("cache_pool_size_bytes", "Bytes in the cache pool.", ["kind"], sizes)
    yield gauge("cache_pool_limit_bytes", "cache.bytes.", statistics.cache_limit_bytes)
    yield gauge("hot_window_size_bytes", "Synced bytes in the window.", statistics.hot_window_bytes)
    tiers = cache.cold_reads.items()
    for name, doc, series in (
        ("cold_reads", "Reads from a disk or the store.", {t: r.count for t, r in tiers}),
        ("cold_read_errors", "Cold reads that failed.", {t: r.errors for t, r in tiers}),
        ("cold_read_bytes", "Bytes that cold reads gave.", {t: r.size_bytes for t, r in tiers}),
    ):
        yield counters(name, doc, "tier", series)
    durations: dict[tuple[str, ...], Histogram] = {
        (tier,): reads.durations for tier, reads in tiers
    }
    yield histograms("cold_read_duration_seconds", "Time per cold read.", ["tier"], durations)


def _devices(statistics: Statistics) -> Iterator[Metric]:
    found = {str(path): activity for path, activity in statistics.device_activity.items()}
    for name, doc, field in (
        ("disk_reads", "Reads that a directory's device has done.", "reads"),
        ("disk_read_seconds", "The time that those reads took.", "reading_s"),
        ("disk_writes", "Writes that a directory's device has done.", "writes"),
        ("disk_write_seconds", "The time that those writes took.", "writing_s"),
        ("disk_busy_seconds", "Time in which a directory's device had work.", "busy_s"),
    ):
        yield counters(name, doc, "directory", {p: getattr(a, field) for p, a in found.items()})


def _disks(disks: Sequence[Forecast]) -> Iterator[Metric]:
    def figures(name: str, doc: str, value_of: Callable[[Forecast], float | None]) -> Metric:
        values = (((each.directory, each.tier), value_of(each)) for each in disks)
        series: dict[tuple[str, ...], float] = {k: v for k, v in values if v is not None}
        return gauges(name, doc, ["directory", "tier"], series)

    yield figures("disk_capacity_bytes", "The size of a directory's disk.", lambda d: d.total_bytes)
    yield figures("disk_free_bytes", "What is free on it.", lambda d: d.free_bytes)
    yield figures(
        "disk_full_in_seconds",
        "Time until it is full, if that is foreseen.",
        lambda d: d.days_until_full and d.days_until_full * 86_400,
    )


def _topics_and_groups(statistics: Statistics) -> Iterator[Metric]:
    yield gauge("topics", "Topics.", statistics.topics)
    yield gauge("partitions", "Partitions of all topics.", statistics.partitions)
    yield gauge("groups", "Consumer groups.", statistics.groups)
    yield gauge(
        "open_transactions",
        "Transactions that are undecided, or whose markers are due.",
        statistics.open_transactions,
    )
    yield gauges(
        "held_messages",
        "Delayed and half messages in the shards that this node leads.",
        ["state"],
        {(state,): count for state, count in statistics.held_messages.items()},
    )


def _lags(lags: Mapping[tuple[str, ...], int]) -> Metric:
    return gauges(
        "consumer_lag_messages",
        "Messages of a topic past a group's committed offsets.",
        ["tenant", "group", "topic"],
        {(*split(group), strip(topic)): lag for (group, topic), lag in lags.items()},
    )


def _work(figures: WorkFigures) -> Iterator[Metric]:
    yield gauges(
        "work_messages",
        "Messages that work queues have taken up and not finished.",
        ["state"],
        {(state,): count for state, count in figures.outstanding.items()},
    )
    yield counters("work_events", "What happened to them.", "event", figures.totals)


def _replication(figures: ReplicationStatistics) -> Iterator[Metric]:
    for name, doc in (
        ("offline_shards", "Shards without a leader."),
        ("offline_partitions", "Partitions in shards without a leader."),
        ("under_replicated_shards", "Shards with a leader, and a replica that is not in sync."),
        ("under_replicated_partitions", "Partitions in under-replicated shards."),
        ("moving_shards", "Shards that are gaining or losing a replica."),
    ):
        yield gauge(name, doc, getattr(figures, name))
    yield gauges(
        "replica_lag_bytes",
        "Bytes that a follower lacks of the shards that this node leads.",
        ["follower"],
        {(str(node),): lag for node, lag in sorted(figures.lag_bytes_by_follower.items())},
    )
    yield counter("leader_elections", "Times that this node took a shard over.", figures.elections)
    yield counter("replica_rebuilds", "Replicas copied anew to this node.", figures.rebuilds)
    yield gauges(
        "etcd_up",
        "Whether etcd answers this node.",
        [],
        {} if figures.has_etcd is None else {(): int(figures.has_etcd)},
    )


def _tls(core: BrokerCore) -> Iterator[Metric]:
    if keyring := core.keyring:
        yield gauges(
            "tls_expiry_timestamp_seconds",
            "When the certificate in use ends, and its authority's.",
            ["file"],
            {(key,): int(life.ends_s) for key, life in keyring.lives.items()},
        )
        is_failing = int(keyring.reload_failure is not None)
        yield gauge("tls_reload_failing", "Whether the changed files were refused.", is_failing)
        for name, doc, count in (
            ("refused", "Connections refused before a request.", keyring.refused_connections),
            (
                "plaintext",
                "Connections that were let in without TLS.",
                keyring.plaintext_connections,
            ),
        ):
            yield counter(f"tls_{name}_connections", doc, count)
