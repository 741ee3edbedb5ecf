"""What storage needs to know of a topic's settings."""

from typing import NamedTuple, Self

from siltmq._config import UNLIMITED, TopicSettings
from siltmq._kernels.policies import Policies
from siltmq._records.compression import Codec

# Groups from 0 up hold queues whose retention times differ by less than four times.
KEPT_GROUP = 40
SIZED_GROUP = 41
CONSUMED_GROUP = 42
COMPACTED_GROUP = 43
INTERNAL_QUEUE = 0
FIRST_BUCKET_QUEUE = 1 << 31
"""From here on, ids are each shard's own, for the messages that it holds back."""
# An entry is read whole, so a wider one would only make small fetches slow.
_MAX_INTERVAL_BYTES = 64 << 10
_FOREVER_MS = 2**63 - 1
_AS_SENT = -1
_CODECS = {
    "producer": _AS_SENT,
    "uncompressed": Codec.NONE,
    "gzip": Codec.GZIP,
    "snappy": Codec.SNAPPY,
    "lz4": Codec.LZ4,
    "zstd": Codec.ZSTD,
}


class Policy(NamedTuple):
    """The default keeps everything, as befits a queue that the catalog doesn't know yet."""

    retention_ms: int = UNLIMITED
    retention_bytes: int = UNLIMITED
    keeps_unread: bool = False
    frees_read: bool = False
    compacts: bool = False
    tombstone_ms: int = 0
    min_lag_ms: int = 0
    max_lag_ms: int = _FOREVER_MS
    min_dirty_ratio: float = 0.5
    interval_bytes: int = 4096
    indexes_keys: bool = False
    cache_bytes: int = UNLIMITED
    codec: int = _AS_SENT
    max_past_ms: int = _FOREVER_MS
    """With `max_future_ms`, how far a record's timestamp may lie from its arrival."""
    max_future_ms: int = _FOREVER_MS
    takes_delays: bool = False
    tenant: str = ""
    """Empty for the default one."""

    @classmethod
    def of(cls, topic: TopicSettings) -> Self:
        cleanups = topic.cleanup_policy.split(",")
        deletes = "delete" in cleanups
        keeps_times = topic.message_timestamp_type == "CreateTime"
        return cls(
            retention_ms=topic.retention_ms if deletes else UNLIMITED,
            retention_bytes=topic.retention_bytes if deletes else UNLIMITED,
            keeps_unread=topic.retention_consumed == "keep",
            frees_read=deletes and topic.retention_consumed == "delete",
            compacts="compact" in cleanups,
            tombstone_ms=topic.delete_retention_ms,
            min_lag_ms=topic.min_compaction_lag_ms,
            max_lag_ms=topic.max_compaction_lag_ms,
            min_dirty_ratio=topic.min_cleanable_dirty_ratio,
            interval_bytes=min(topic.index_interval_bytes, _MAX_INTERVAL_BYTES),
            indexes_keys=topic.index_keys,
            cache_bytes=topic.cache_max_bytes,
            codec=_CODECS[topic.compression_type],
            max_past_ms=topic.message_timestamp_before_max_ms if keeps_times else _FOREVER_MS,
            max_future_ms=topic.message_timestamp_after_max_ms if keeps_times else _FOREVER_MS,
            takes_delays=topic.delay_enable,
        )

    @property
    def group(self) -> int:
        """Queues of one group settle into the same files, since they die at about the same age."""
        if self.compacts:
            return COMPACTED_GROUP
        if self.keeps_unread or self.frees_read:
            return CONSUMED_GROUP
        if self.retention_bytes != UNLIMITED:
            return SIZED_GROUP
        if self.retention_ms == UNLIMITED:
            return KEPT_GROUP
        return self.retention_ms.bit_length() // 2


def new_policies() -> Policies:
    policies = Policies(Policy())
    # Their readers start from a snapshot, so a tombstone need not linger.
    policies.assign(INTERNAL_QUEUE, 1, INTERNAL_QUEUE, Policy(compacts=True))
    held = Policy(frees_read=True, indexes_keys=True)
    policies.assign(FIRST_BUCKET_QUEUE, FIRST_BUCKET_QUEUE, FIRST_BUCKET_QUEUE, held)
    return policies
