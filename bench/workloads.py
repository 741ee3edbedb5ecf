"""The workloads. Each is a trial, and the comparisons that are drawn from its samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench import loads, setups
from bench.brokers import Broker, Siltmq
from bench.java.generator import JavaLoad
from bench.plan import Side, WireProtocol
from bench.raw.generator import RawLoad
from bench.raw.stream import Shape
from bench.setups import CAP_BYTES, KAFKA, SETTLING, SETTLING_ASYNC, SILTMQ, SILTMQ_ASYNC
from bench.targets import TARGETS, RowKey
from bench.trials import scale
from bench.trials.cold import QUIET, UNSETTLED, Backlog, BesideReplay, ColdReplay
from bench.trials.deep import BehindBacklog
from bench.trials.encrypted import OURS_PLAIN, THEIRS_PLAIN, Encrypted
from bench.trials.keys import FEW, UNINDEXED, ByKey
from bench.trials.queues import AmongIdleQueues
from bench.trials.replicated import Failover, Replicated
from bench.trials.rounds import Trial
from bench.trials.settling import WhileSettling
from bench.trials.streaming import AgainstBareLoop, Growing, Starting, UnderLoad
from bench.trials.tenants import ALONE, EQUAL, TOGETHER, BesideTenant
from bench.trials.timers import Flood, Pending
from bench.trials.traces import Traced

MB, GB = 10**6, 10**9


@dataclass(frozen=True)
class Comparison:
    """Rows of the results: two of a trial's sides, by some metrics."""

    name: str
    peer: str
    metrics: tuple[str, ...]
    ours: Side = "ours"
    theirs: Side = "theirs"

    @property
    def keys(self) -> list[RowKey]:
        return [RowKey(self.name, self.peer, metric) for metric in self.metrics]


@dataclass(frozen=True)
class Workload:
    trial: Trial
    comparisons: Sequence[Comparison]
    disk_bytes: int = 48 * GB  # that it needs free
    capped: bool = False
    family: str | None = None  # a further name, which picks all of its comparisons

    @property
    def protocol(self) -> WireProtocol:
        is_rocketmq = self.comparisons[0].peer.startswith("rocketmq")
        return WireProtocol.ROCKETMQ if is_rocketmq else WireProtocol.KAFKA

    @property
    def keys(self) -> list[RowKey]:
        return [key for each in self.comparisons for key in each.keys]

    @property
    def title(self) -> str:
        names = ", ".join(dict.fromkeys(each.name for each in self.comparisons))
        peers = ", ".join(dict.fromkeys(each.peer for each in self.comparisons))
        return f"{names} beside {peers}" + (f" ({self.family})" if self.family else "")


_CPU = "cpu_s_per_gb"
_RATE = ("mb_per_s", _CPU)
_COUNT = ("msgs_per_s", _CPU)
_STARTING = ("seconds", "rss_mb")
_COLD_RATE = ("mb_per_s", "one_mb_per_s", _CPU, "disk_read_ratio")
_CROWDED = (*_RATE, "peak_rss_mb", "files", "stall_ms", "restart_s")
_PAUSES = ("failover_s", "frozen_failover_s")
_REWRITING = ("overall_mb_per_s", "unsettled_mb", "write_amplification", "disk_write_ratio")
_NOISE = ("flood_mb_per_s", "replay_mb_per_s")
_FINDING = ("find_ms", "find_p99_ms", "cold_find_ms")
_PENDING = ("late_p99_ms", "rss_mb", "peak_rss_mb", "msgs_per_s")

_BACKLOG = Backlog(loads.INTERLEAVED, 2 * GB, CAP_BYTES, SILTMQ_ASYNC, setups.KAFKA_CAPPED)


def _pair(name: str, peer: str, metrics: tuple[str, ...], trial: Trial, disk_gb: int) -> Workload:
    return Workload(trial, [Comparison(name, peer, metrics)], disk_gb * GB)


def _loaded(
    name: str, metrics: tuple[str, ...], load: JavaLoad | RawLoad, ours: Siltmq, theirs: Broker
) -> Workload:
    trial = UnderLoad(load, {"ours": ours, "theirs": theirs})
    return Workload(trial, [Comparison(name, theirs.name, metrics)])


def _starting(theirs: Broker) -> Workload:
    return _pair("start", theirs.name, _STARTING, Starting(loads.FIRST_MESSAGE, SILTMQ, theirs), 2)


def _ten_times(what: str, scene: scale.Scene, size: int, shape: Shape, steps: int) -> Workload:
    ours = SETTLING_ASYNC.with_settings({"log.segment.bytes": "64MiB"})  # several in each round
    comparison = Comparison(f"scale-{what}", "siltmq-tenth", ("cpu_us_per_msg",))
    trial = scale.TenTimes(scene, size, shape, steps, ours)
    return Workload(trial, [comparison], 18 * GB, family="scale")


def _tenants(name: str, ours: Siltmq) -> Workload:
    # So that segments are sealed while a round lasts.
    ours = ours.with_settings({"log.segment.bytes": "256MiB", "log.cleaner.backoff.ms": "1s"})
    return Workload(
        BesideTenant(loads.PACED, loads.FLOOD, loads.INTERLEAVED, 2 * GB, CAP_BYTES, ours),
        [
            Comparison(name, "siltmq-quiet", ("p99_ms",), theirs=QUIET),
            Comparison(name, "siltmq-equal", ("p99_ms", *_NOISE), theirs=EQUAL),
            Comparison(name, "siltmq-together", ("p99_ms", *_NOISE), theirs=TOGETHER),
            Comparison(name, "siltmq-alone", (*_NOISE, "disk_read_mb_per_s"), theirs=ALONE),
        ],
        12 * GB,
        capped=True,
    )


def _traced(name: str, shape: Shape, messages: int) -> Workload:
    trial = Traced(shape, messages, SILTMQ_ASYNC)
    return _pair(name, "siltmq-untraced", (*_COUNT, "trace_ms"), trial, 4)


_BESIDE_KAFKA = (
    Workload(
        UnderLoad(loads.BULK, {"ours": SILTMQ_ASYNC, "sync": SILTMQ, "theirs": KAFKA}),
        [Comparison("bulk", "kafka", _RATE), Comparison("defaults", "kafka", _RATE, ours="sync")],
    ),
    _loaded("wide", _COUNT, loads.WIDE, SETTLING_ASYNC, KAFKA),
    _loaded("durable", _COUNT, loads.DURABLE, SETTLING, setups.KAFKA_FSYNC),
    _loaded("latency", ("p99_ms", _CPU), loads.PACED, SILTMQ_ASYNC, KAFKA),
    Workload(
        ColdReplay(_BACKLOG, consumers=4),
        [
            Comparison("backlog", "kafka", _COLD_RATE),
            Comparison("backlog-unsettled", "kafka", _COLD_RATE, ours=UNSETTLED),
        ],
        10 * GB,
        capped=True,
        family="backlog",
    ),
    Workload(
        BesideReplay(loads.PACED, _BACKLOG),
        [
            Comparison("noisy", "kafka", ("p99_ms", "replay_mb_per_s", "disk_read_ratio")),
            Comparison("noisy", "siltmq-quiet", ("p99_ms",), theirs=QUIET),
        ],
        8 * GB,
        capped=True,
    ),
    Workload(
        ColdReplay(replace(_BACKLOG, shape=loads.LARGE), consumers=4),
        [Comparison("large", "kafka", (*_RATE, "disk_read_ratio"))],
        8 * GB,
        capped=True,
    ),
    _starting(setups.KAFKA_AS_SHIPPED),
    Workload(
        Replicated(loads.REPLICATED, setups.CLUSTERS),
        [Comparison("replicated", "kafka", _RATE)],
        family="replication",
    ),
    Workload(
        Failover(loads.STEADY, setups.CLUSTERS),
        [
            Comparison("replicated", "kafka", _PAUSES),
            Comparison("replicated", setups.KAFKA_3S.name, _PAUSES, theirs=setups.KAFKA_3S.name),
        ],
        4 * GB,
        family="failover",
    ),
    _loaded("wide-java", _COUNT, loads.JAVA_WIDE, SETTLING_ASYNC, KAFKA),
    _loaded("transactions", (*_COUNT, "p99_ms"), loads.TRANSACTED, SILTMQ, KAFKA),
    Workload(
        Encrypted(loads.JAVA_BULK, SILTMQ_ASYNC, KAFKA),
        [
            Comparison("bulk-java", "kafka", _RATE, OURS_PLAIN, THEIRS_PLAIN),
            Comparison("tls", "kafka", _RATE),
            Comparison("tls", "siltmq-plaintext", _RATE, theirs=OURS_PLAIN),
        ],
    ),
)
_BESIDE_ROCKETMQ = (
    _loaded("bulk", _RATE, loads.JAVA_BULK, SILTMQ_ASYNC, setups.ROCKETMQ),
    _loaded("wide", _COUNT, loads.JAVA_WIDE, SETTLING_ASYNC, setups.ROCKETMQ_WIDE),
    _loaded("durable", _COUNT, loads.JAVA_DURABLE, SETTLING, setups.ROCKETMQ_FSYNC),
    _starting(setups.ROCKETMQ_STARTING),
    Workload(
        ColdReplay(replace(_BACKLOG, theirs=setups.ROCKETMQ_CAPPED)),
        [Comparison("backlog", "rocketmq", _COLD_RATE)],
        10 * GB,
        capped=True,
    ),
)
_BESIDE_ITSELF = (
    _ten_times("data", scale.data_behind, GB, loads.INTERLEAVED, steps=2),
    _ten_times("queues", scale.active_queues, 1000, loads.EVENLY_WIDE, steps=3),
    _ten_times("connections", scale.connections, 100, loads.TRICKLE, steps=8),
    _ten_times("groups", scale.groups, 100, loads.SHARED, steps=2),
    _pair("ingest", "bare-loop", (_CPU,), AgainstBareLoop(loads.INGEST, SILTMQ_ASYNC), 24),
    _pair("memory", "siltmq-2gb", ("rss_mb", _CPU), Growing(loads.INGEST, SILTMQ), 24),
    _tenants("tenants", SILTMQ_ASYNC),
    _tenants("tenants-sync", SILTMQ),
    Workload(
        AmongIdleQueues(loads.BUSY, 500 * MB, {"theirs": None, **loads.CROWDS}, SILTMQ_ASYNC),
        [Comparison(f"queues-{side}", "siltmq-10", _CROWDED, ours=side) for side in loads.CROWDS],
        14 * GB,
        family="queues",
    ),
    Workload(
        BehindBacklog(loads.SMALL, 100_000_000, 1_000_000, 10_000_000, SILTMQ_ASYNC),
        [Comparison("deep", "siltmq-1m", (*_COUNT, "seek_ms", "seek_p99_ms"))],
        12 * GB,
    ),
    Workload(
        WhileSettling(loads.INTERLEAVED, 6 * GB, 2**28, 2**31, SILTMQ_ASYNC),
        [Comparison("settling", "siltmq-unsettled", (*_RATE, *_REWRITING))],
        12 * GB,
    ),
    Workload(
        ByKey(loads.KEYED, 10_000_000, 100_000, SILTMQ_ASYNC),
        [
            Comparison("keys", "siltmq-unindexed", _COUNT, theirs=UNINDEXED),
            Comparison("keys", "siltmq-100k", _FINDING, theirs=FEW),
        ],
        6 * GB,
    ),
    _traced("traces", loads.KEYED, 3_000_000),
    _traced("traces-single", loads.SINGLES, 500_000),
    _pair("timers", "siltmq-plain", _PENDING, Pending(10_000_000, SILTMQ), 12),
    _pair("flood", "siltmq-plain", ("msgs_per_s", "p99_ms", "stall_ms"), Flood(10**6, SILTMQ), 2),
)
WORKLOADS = (*_BESIDE_KAFKA, *_BESIDE_ROCKETMQ, *_BESIDE_ITSELF)
ROW_KEYS = [key for workload in WORKLOADS for key in workload.keys]
NAMES = list(
    dict.fromkeys(
        [*(key.workload for key in ROW_KEYS), *(each.family for each in WORKLOADS if each.family)]
    )
)


def select(
    names: Sequence[str], protocol: WireProtocol | None = None, *, only_targets: bool = False
) -> list[Workload]:
    """With no names, all."""
    chosen = []
    for workload in WORKLOADS:
        is_whole = workload.family in names or not names
        wanted = [each for each in workload.comparisons if is_whole or each.name in names]
        if only_targets:
            wanted = [each for each in wanted if TARGETS.keys() & each.keys]
        if wanted and protocol in (None, workload.protocol):
            chosen.append(replace(workload, comparisons=wanted))
    return chosen
