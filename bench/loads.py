"""What the workloads send."""

from dataclasses import replace

from bench.java.generator import JavaLoad
from bench.raw.generator import RawLoad
from bench.raw.stream import Shape

JAVA_BULK = JavaLoad(
    message_bytes=1024,
    partitions=6,
    tail=True,
    kafka_settings={"batch.size": 256 * 1024, "linger.ms": 10},
)
JAVA_WIDE = JavaLoad(
    message_bytes=100,
    partitions=10_000,
    keyed=True,
    # Every partition needs an open batch, and the default buffer has room for only 2,048.
    kafka_settings={"batch.size": 2048, "buffer.memory": 64 * 2**20, "linger.ms": 100},
)
# Several connections, since a broker may serve one request per connection at a time.
JAVA_DURABLE = JavaLoad(message_bytes=1024, partitions=100, keyed=True, producers=4, window=2000)

# The same loads, in the batches that the Java producer sends when the broker sets the pace: full
# ones, or in DURABLE what 2,000 messages make of five requests from each producer.
INGEST = RawLoad(Shape("bench", partitions=6, message_bytes=1024, batch_messages=253))
BULK = replace(INGEST, tail=True, producers=4)  # Kafka needs several to reach its best
REPLICATED = replace(
    BULK, shape=replace(BULK.shape, topic_settings={"min.insync.replicas": "2"}), replicas=3
)
WIDE = RawLoad(Shape("bench", partitions=10_000, message_bytes=100, batch_messages=17, keyed=True))
DURABLE = RawLoad(
    Shape("bench", 100, message_bytes=1024, batch_messages=2, request_batches=50, keyed=True),
    producers=4,
)

TRANSACTED = replace(JAVA_BULK, keyed=True, transaction_messages=100)
PACED = JavaLoad(
    message_bytes=1024, partitions=6, tail=True, msgs_per_s=1000, kafka_settings={"linger.ms": 0}
)
_BACK_OFFS = (
    "reconnect.backoff.ms",
    "reconnect.backoff.max.ms",
    "retry.backoff.ms",
    "retry.backoff.max.ms",
)
FIRST_MESSAGE = JavaLoad(
    message_bytes=1024,
    partitions=1,
    # Otherwise the client's back-off, up to a second, would be most of what is measured.
    kafka_settings={"linger.ms": 0, **dict.fromkeys(_BACK_OFFS, 10)},
)
STEADY = JavaLoad(
    message_bytes=1024,
    partitions=6,
    replicas=3,
    keyed=True,  # so that every partition is written all the time
    msgs_per_s=300,
    # Otherwise a frozen leader would cost the client's own timeout, 30 s, on both sides.
    kafka_settings={
        "request.timeout.ms": 500,
        "fetch.max.wait.ms": 100,
        **dict.fromkeys(_BACK_OFFS, 50),
    },
)

# As many messages as fill a batch of the Java producer's default size.
INTERLEAVED = Shape("backlog", partitions=1000, message_bytes=1024, batch_messages=15)
LARGE = Shape("large", partitions=1, message_bytes=10**6, batch_messages=1)
# A lap is one request of the Java producer's largest size.
FLOOD = Shape("flood", partitions=4, message_bytes=1024, batch_messages=250)
SMALL = Shape("small", partitions=100, message_bytes=32, batch_messages=100)
KEYED = Shape("keyed", partitions=10, message_bytes=100, batch_messages=100, keyed=True)
SINGLES = replace(KEYED, partitions=100, batch_messages=1)

# Its requests are the same for 1,000 partitions as for 10,000.
EVENLY_WIDE = replace(WIDE.shape, request_batches=250)
TRICKLE = Shape("trickle", partitions=100, message_bytes=100, batch_messages=10)
SHARED = replace(TRICKLE, name="shared", partitions=4)

BUSY = Shape("busy", partitions=10, message_bytes=100, batch_messages=30)
_IDLE = Shape("idle", partitions=1000, message_bytes=100, batch_messages=1)
CROWDS = {
    "1k": _IDLE,
    "100k": replace(_IDLE, topics=100),
    "1m": replace(_IDLE, topics=1000),
    "1m-topics": replace(_IDLE, topics=1_000_000, partitions=1),
}
