"""How each broker is set up. docs/benchmarks.md lists the same for readers."""

from bench.brokers import Kafka, Rocketmq, Siltmq
from bench.cluster.kinds import KafkaCluster, SiltmqCluster
from tests.support import apache_kafka

CAP_BYTES = 1500 * 10**6  # for a broker's memory and its page cache together

SILTMQ = Siltmq()
SILTMQ_ASYNC = Siltmq({"flush.mode": "async"})
# Small batches are settled. That then falls into the round that wrote them, and not the peer's.
_PROMPT_SETTLING = {"log.cleaner.backoff.ms": "250ms"}
SETTLING = SILTMQ.with_settings(_PROMPT_SETTLING)
SETTLING_ASYNC = SILTMQ_ASYNC.with_settings(_PROMPT_SETTLING)

KAFKA = Kafka()
KAFKA_FSYNC = Kafka("kafka-fsync", {"log.flush.interval.messages": "1"})
KAFKA_AS_SHIPPED = Kafka(heap=apache_kafka.DEFAULT_HEAP)
# Under the cap, a smaller heap leaves a peer more page cache.
KAFKA_CAPPED = Kafka(heap=("-Xms512M", "-Xmx512M", "-XX:+AlwaysPreTouch"))
# It notices a dead node as soon as siltmq does by default.
KAFKA_3S = Kafka(
    "kafka-3s", {"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "1000"}
)

ROCKETMQ = Rocketmq()
ROCKETMQ_FSYNC = Rocketmq("rocketmq-fsync", {"flushDiskType": "SYNC_FLUSH"})
# Its start script would touch 8 GB of heap first, which would be most of the time and the memory.
ROCKETMQ_STARTING = Rocketmq(heap=("-Xms1G", "-Xmx1G", "-XX:-AlwaysPreTouch"))
# Each queue's index is a mapped file, 6 MB by default, into which the kernel reads far ahead.
ROCKETMQ_WIDE = Rocketmq(settings={"mappedFileSizeConsumeQueue": 60 * 1024})
ROCKETMQ_CAPPED = Rocketmq(settings=ROCKETMQ_WIDE.settings, heap=KAFKA_CAPPED.heap)

CLUSTERS = {
    "ours": SiltmqCluster(SILTMQ_ASYNC),
    "theirs": KafkaCluster(KAFKA),
    KAFKA_3S.name: KafkaCluster(KAFKA_3S),
}
