"""The workloads. Each is a trial, and the comparisons that are drawn from its samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.brokers import Kafka, Rocketmq, Siltmq
from bench.clusters import KafkaCluster, SiltmqCluster
from bench.load import Load
from bench.plan import Side, WireProtocol
from bench.raw.generator import RawLoad
from bench.raw.stream import Shape
from bench.trials import scale
from bench.trials.cold import QUIET, UNSETTLED, Backlog, BesideReplay, ColdReplay
from bench.trials.deep import BehindBacklog
from bench.trials.encrypted import PLAINTEXT, Encrypted
from bench.trials.keys import FEW, UNINDEXED, ByKey
from bench.trials.queues import AmongIdleQueues
from bench.trials.replicated import Replicated
from bench.trials.rounds import Trial
from bench.trials.settling import WhileSettling
from bench.trials.streaming import AgainstBareLoop, Growing, Starting, UnderLoad
from bench.trials.tenants import ALONE, EQUAL, TOGETHER, BesideTenant
from bench.trials.timers import Flood, Pending
from bench.trials.traces import Traced
from tests.support import apache_kafka

MB, GB = 10**6, 10**9


@dataclass(frozen=True)
class Comparison:
    """Rows of the results: two of a trial's sides, by some metrics."""

    name: str
    peer: str
    metrics: tuple[str, ...]
    ours: Side = "ours"
    theirs: Side = "theirs"
    protocol: WireProtocol = WireProtocol.KAFKA


@dataclass(frozen=True)
class Workload:
    name: str
    trial: Trial
    comparisons: Sequence[Comparison]
    disk_bytes: int = 48 * GB  # that it needs free
    capped: bool = False

    @property
    def protocol(self) -> WireProtocol:
        return self.comparisons[0].protocol


def _pair(name: str, peer: str, metrics: tuple[str, ...], trial: Trial) -> Workload:
    return Workload(name, trial, [Comparison(name, peer, metrics)])


def _beside(rocketmq: Rocketmq, workload: Workload) -> Workload:
    """The same workload with RocketMQ's client, and with RocketMQ in Kafka's place."""
    trial = workload.trial
    if isinstance(trial, ColdReplay):
        trial = replace(trial, backlog=replace(trial.backlog, theirs=rocketmq))
    else:
        trial = replace(trial, theirs=rocketmq)
    name = workload.name.removesuffix("-java")
    comparison = replace(
        workload.comparisons[0], name=name, peer=rocketmq.name, protocol=WireProtocol.ROCKETMQ
    )
    return replace(workload, name=name, trial=trial, comparisons=[comparison])


SILTMQ = Siltmq()
SILTMQ_ASYNC = Siltmq({"flush.mode": "async"})
# Small batches are settled. That then falls into the round that wrote them, and not the peer's.
PROMPT_SETTLING = {"log.cleaner.backoff.ms": "250ms"}
SETTLING, SETTLING_ASYNC = (each.with_settings(PROMPT_SETTLING) for each in (SILTMQ, SILTMQ_ASYNC))
KAFKA = Kafka()
KAFKA_FSYNC = Kafka("kafka-fsync", {"log.flush.interval.messages": "1"})
KAFKA_AS_SHIPPED = Kafka(heap=apache_kafka.DEFAULT_HEAP)
ROCKETMQ = Rocketmq()
ROCKETMQ_FSYNC = Rocketmq("rocketmq-fsync", {"flushDiskType": "SYNC_FLUSH"})
# Its start script would touch 8 GB of heap first, which would be most of the time and the memory.
ROCKETMQ_STARTING = Rocketmq(heap=("-Xms1G", "-Xmx1G", "-XX:-AlwaysPreTouch"))
# Each queue's index is a mapped file, 6 MB by default, into which the kernel reads far ahead.
SMALL_QUEUE_FILES = {"mappedFileSizeConsumeQueue": 60 * 1024}
ROCKETMQ_WIDE = Rocketmq(settings=SMALL_QUEUE_FILES)

TAILED_STREAM = Load(
    message_bytes=1024,
    partitions=6,
    tail=True,
    kafka_settings={"batch.size": 256 * 1024, "linger.ms": 10},
)
WIDE = Load(
    message_bytes=100,
    partitions=10_000,
    keyed=True,
    # Every partition needs an open batch, and the default buffer has room for only 2,048.
    kafka_settings={"batch.size": 2048, "buffer.memory": 64 * 2**20, "linger.ms": 100},
)
# Several connections, since Kafka serves one request per connection at a time.
DURABLE = Load(message_bytes=1024, partitions=100, keyed=True, producers=4, window=2000)
# The batches are those of the Java loads above when the broker sets the pace: full ones, or in
# `durable` what its 2,000 messages make of five requests from each producer.
RAW_STREAM = RawLoad(Shape("bench", partitions=6, message_bytes=1024, batch_messages=253))
RAW_TAILED_STREAM = replace(RAW_STREAM, tail=True)
RAW_WIDE = RawLoad(Shape("bench", 10_000, message_bytes=100, batch_messages=17, keyed=True))
RAW_DURABLE = RawLoad(
    Shape("bench", 100, message_bytes=1024, batch_messages=2, request_batches=50, keyed=True),
    producers=4,
)
RAW_REPLICATED = replace(
    RAW_TAILED_STREAM,
    shape=replace(RAW_STREAM.shape, topic_settings={"min.insync.replicas": "2"}),
    replicas=3,
)
PACED = Load(
    message_bytes=1024, partitions=6, tail=True, msgs_per_s=1000, kafka_settings={"linger.ms": 0}
)
TRANSACTED = replace(TAILED_STREAM, keyed=True, transaction_messages=100)
FIRST_MESSAGE = Load(
    message_bytes=1024,
    partitions=1,
    # Otherwise the client's back-off, up to a second, would be most of what is measured.
    kafka_settings={
        "linger.ms": 0,
        "reconnect.backoff.ms": 10,
        "reconnect.backoff.max.ms": 10,
        "retry.backoff.ms": 10,
        "retry.backoff.max.ms": 10,
    },
)

STEADY = Load(
    message_bytes=1024,
    partitions=6,
    replicas=3,
    keyed=True,  # so that every partition is written all the time
    msgs_per_s=300,
    # Otherwise a frozen leader would cost the client's own timeout, 30 s, on both sides.
    kafka_settings={
        "request.timeout.ms": 500,
        "fetch.max.wait.ms": 100,
        "reconnect.backoff.ms": 50,
        "reconnect.backoff.max.ms": 50,
        "retry.backoff.ms": 50,
        "retry.backoff.max.ms": 50,
    },
)
# It notices a dead node as soon as siltmq does by default.
KAFKA_3S = Kafka(
    "kafka-3s", {"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "1000"}
)
CLUSTERS = {
    "ours": SiltmqCluster(SILTMQ_ASYNC),
    "theirs": KafkaCluster(KAFKA),
    KAFKA_3S.name: KafkaCluster(KAFKA_3S),
}

# Under the cap, a smaller heap leaves a peer more page cache.
KAFKA_CAPPED = Kafka(heap=("-Xms512M", "-Xmx512M", "-XX:+AlwaysPreTouch"))
ROCKETMQ_CAPPED = Rocketmq(settings=SMALL_QUEUE_FILES, heap=KAFKA_CAPPED.heap)
CAP_BYTES = 1500 * MB
# As many messages as fill a batch of the Java producer's default size.
INTERLEAVED = Shape("backlog", partitions=1000, message_bytes=1024, batch_messages=15)
BACKLOG = Backlog(INTERLEAVED, 2 * GB, CAP_BYTES, SILTMQ_ASYNC, KAFKA_CAPPED)
LARGE = replace(BACKLOG, shape=Shape("large", partitions=1, message_bytes=MB, batch_messages=1))
# A lap is one request of the Java producer's largest size.
FLOOD = Shape("flood", partitions=4, message_bytes=1024, batch_messages=250)
# So that segments are sealed while a round lasts.
SMALL_SEGMENTS = {"log.segment.bytes": "256MiB"}

BUSY = Shape("busy", partitions=10, message_bytes=100, batch_messages=30)
IDLE = Shape("idle", partitions=1000, message_bytes=100, batch_messages=1)
CROWDS = {
    "1k": IDLE,
    "100k": replace(IDLE, topics=100),
    "1m": replace(IDLE, topics=1000),
    "1m-topics": replace(IDLE, topics=1_000_000, partitions=1),
}
SMALL = Shape("small", partitions=100, message_bytes=32, batch_messages=100)
KEYED = Shape("keyed", partitions=10, message_bytes=100, batch_messages=100, keyed=True)

CPU = "cpu_s_per_gb"
RATE = ("mb_per_s", CPU)
COUNT = ("msgs_per_s", CPU)
COLD_RATE = ("mb_per_s", "one_mb_per_s", CPU, "disk_read_ratio")
CROWDED = (*RATE, "peak_rss_mb", "files", "stall_ms", "restart_s")
TRACING = (*COUNT, "trace_ms")
PAUSES = ("failover_s", "frozen_failover_s")
REWRITING = (*RATE, "overall_mb_per_s", "unsettled_mb", "write_amplification", "disk_write_ratio")
NOISE = ("flood_mb_per_s", "replay_mb_per_s")


def _tenants(name: str, ours: Siltmq) -> Workload:
    ours = ours.with_settings(SMALL_SEGMENTS | {"log.cleaner.backoff.ms": "1s"})
    return Workload(
        name,
        BesideTenant(PACED, FLOOD, INTERLEAVED, 2 * GB, CAP_BYTES, ours),
        [
            Comparison(name, "siltmq-quiet", ("p99_ms",), theirs=QUIET),
            Comparison(name, "siltmq-equal", ("p99_ms", *NOISE), theirs=EQUAL),
            Comparison(name, "siltmq-together", ("p99_ms", *NOISE), theirs=TOGETHER),
            Comparison(name, "siltmq-alone", (*NOISE, "disk_read_mb_per_s"), theirs=ALONE),
        ],
        disk_bytes=12 * GB,
        capped=True,
    )


def _ten_times(what: str, scene: scale.Scene, size: int, shape: Shape, steps: int) -> Workload:
    ours = SETTLING_ASYNC.with_settings({"log.segment.bytes": "64MiB"})  # several in each round
    comparison = Comparison(f"scale-{what}", "siltmq-tenth", ("cpu_us_per_msg",))
    return Workload("scale", scale.TenTimes(scene, size, shape, steps, ours), [comparison], 16 * GB)


_WITHOUT_ROCKETMQ = (
    _pair("bulk", "kafka", RATE, UnderLoad(RAW_TAILED_STREAM, SILTMQ_ASYNC, KAFKA)),
    _pair("bulk-java", "kafka", RATE, UnderLoad(TAILED_STREAM, SILTMQ_ASYNC, KAFKA)),
    _pair("defaults", "kafka", RATE, UnderLoad(RAW_TAILED_STREAM, SILTMQ, KAFKA)),
    Workload(
        "tls",
        Encrypted(TAILED_STREAM, SILTMQ_ASYNC, KAFKA),
        [
            Comparison("tls", "kafka", RATE),
            Comparison("tls", "siltmq-plaintext", RATE, theirs=PLAINTEXT),
        ],
    ),
    _pair("wide", "kafka", COUNT, UnderLoad(RAW_WIDE, SETTLING_ASYNC, KAFKA)),
    _pair("wide-java", "kafka", COUNT, UnderLoad(WIDE, SETTLING_ASYNC, KAFKA)),
    _pair("durable", "kafka-fsync", COUNT, UnderLoad(RAW_DURABLE, SETTLING, KAFKA_FSYNC)),
    _pair("durable-java", "kafka-fsync", COUNT, UnderLoad(DURABLE, SETTLING, KAFKA_FSYNC)),
    _pair("transactions", "kafka", (*COUNT, "p99_ms"), UnderLoad(TRANSACTED, SILTMQ, KAFKA)),
    _pair("latency", "kafka", ("p99_ms", CPU), UnderLoad(PACED, SILTMQ_ASYNC, KAFKA)),
    _pair(
        "start", "kafka", ("seconds", "rss_mb"), Starting(FIRST_MESSAGE, SILTMQ, KAFKA_AS_SHIPPED)
    ),
    _pair("ingest", "bare-loop", (CPU,), AgainstBareLoop(RAW_STREAM, SILTMQ_ASYNC)),
    _pair("memory", "siltmq-2gb", ("rss_mb", CPU), Growing(RAW_STREAM, SILTMQ)),
    Workload(
        "backlog",
        ColdReplay(BACKLOG),
        [
            Comparison("backlog", "kafka", COLD_RATE),
            Comparison("backlog-unsettled", "kafka", COLD_RATE, ours=UNSETTLED),
        ],
        disk_bytes=10 * GB,
        capped=True,
    ),
    Workload(
        "noisy",
        BesideReplay(PACED, BACKLOG),
        [
            Comparison("noisy", "kafka", ("p99_ms", "replay_mb_per_s", "disk_read_ratio")),
            Comparison("noisy", "siltmq-quiet", ("p99_ms",), theirs=QUIET),
        ],
        disk_bytes=8 * GB,
        capped=True,
    ),
    _tenants("tenants", SILTMQ_ASYNC),
    _tenants("tenants-sync", SILTMQ),
    Workload(
        "large",
        ColdReplay(LARGE, consumers=4),
        [Comparison("large", "kafka", (*RATE, "disk_read_ratio"))],
        disk_bytes=8 * GB,
        capped=True,
    ),
    Workload(
        "replicated",
        Replicated(RAW_REPLICATED, STEADY, CLUSTERS),
        [
            Comparison("replicated", "kafka", (*RATE, *PAUSES)),
            Comparison("replicated", KAFKA_3S.name, PAUSES, theirs=KAFKA_3S.name),
        ],
    ),
    _ten_times("data", scale.data_behind, GB, INTERLEAVED, steps=2),
    _ten_times(
        "queues", scale.active_queues, 1000, replace(RAW_WIDE.shape, request_batches=250), steps=2
    ),
    _ten_times("connections", scale.connections, 100, Shape("small", 100, 100, 10), steps=4),
    _ten_times("groups", scale.groups, 100, Shape("shared", 4, 100, 10), steps=1),
    Workload(
        "queues",
        AmongIdleQueues(BUSY, 500 * MB, {"theirs": None, **CROWDS}, SILTMQ_ASYNC),
        [Comparison(f"queues-{side}", "siltmq-10", CROWDED, ours=side) for side in CROWDS],
        disk_bytes=14 * GB,
    ),
    Workload(
        "deep",
        BehindBacklog(SMALL, 100_000_000, 1_000_000, 10_000_000, SILTMQ_ASYNC),
        [Comparison("deep", "siltmq-1m", (*COUNT, "seek_ms", "seek_p99_ms"))],
        disk_bytes=12 * GB,
    ),
    Workload(
        "settling",
        WhileSettling(INTERLEAVED, 6 * GB, 2**28, 2**31, SILTMQ_ASYNC),
        [Comparison("settling", "siltmq-unsettled", REWRITING)],
        disk_bytes=12 * GB,
    ),
    Workload(
        "keys",
        ByKey(KEYED, 10_000_000, 100_000, SILTMQ_ASYNC),
        [
            Comparison("keys", "siltmq-unindexed", COUNT, theirs=UNINDEXED),
            Comparison(
                "keys", "siltmq-100k", ("find_ms", "find_p99_ms", "cold_find_ms"), theirs=FEW
            ),
        ],
        disk_bytes=6 * GB,
    ),
    Workload(
        "traces",
        Traced(KEYED, 3_000_000, SILTMQ_ASYNC),
        [Comparison("traces", "siltmq-untraced", TRACING)],
        disk_bytes=4 * GB,
    ),
    Workload(
        "traces-single",
        Traced(replace(KEYED, partitions=100, batch_messages=1), 500_000, SILTMQ_ASYNC),
        [Comparison("traces-single", "siltmq-untraced", TRACING)],
        disk_bytes=2 * GB,
    ),
    Workload(
        "timers",
        Pending(10_000_000, SILTMQ),
        [
            Comparison(
                "timers", "siltmq-plain", ("late_p99_ms", "rss_mb", "peak_rss_mb", "msgs_per_s")
            )
        ],
        disk_bytes=12 * GB,
    ),
    Workload(
        "flood",
        Flood(1_000_000, SILTMQ),
        [Comparison("flood", "siltmq-plain", ("msgs_per_s", "p99_ms", "stall_ms"))],
        disk_bytes=2 * GB,
    ),
)
_ROCKETMQ_PEERS = {
    "bulk-java": ROCKETMQ,
    "wide-java": ROCKETMQ_WIDE,
    "durable-java": ROCKETMQ_FSYNC,
    "start": ROCKETMQ_STARTING,
    "backlog": ROCKETMQ_CAPPED,
}
WORKLOADS = (
    *_WITHOUT_ROCKETMQ,
    *(
        _beside(_ROCKETMQ_PEERS[workload.name], workload)
        for workload in _WITHOUT_ROCKETMQ
        if workload.name in _ROCKETMQ_PEERS
    ),
)


def select(names: Sequence[str], protocol: WireProtocol | None = None) -> list[Workload]:
    """A workload's name picks all of its comparisons, and a comparison's name only that."""
    chosen = []
    for workload in WORKLOADS:
        whole = workload.name in names or not names
        wanted = [each for each in workload.comparisons if whole or each.name in names]
        if wanted and protocol in (None, workload.protocol):
            chosen.append(replace(workload, comparisons=wanted))
    return chosen
