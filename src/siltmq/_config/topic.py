"""A topic's settings: its own overrides, over the broker's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from siltmq._config.broker import BROKER_SETTINGS, FlushMode, Settings, TimestampType
from siltmq._config.declaration import Setting, declared_in, inherited, setting, suggestion
from siltmq._config.kinds import INT64_MAX, UNLIMITED, Choice, Count, Duration, Flag, Size, Text
from siltmq._config.units import MIB, MINUTE_MS
from siltmq._errors import ErrorCode, RefusedError

# A client's key or value comes back in the refusal, which has to fit in a reply.
_MAX_TEXT_CHARACTERS = 200


@dataclass(frozen=True, kw_only=True, slots=True)
class TopicSettings:
    retention_ms: int = inherited(
        BROKER_SETTINGS["log.retention.ms"], "How long messages are kept."
    )
    retention_bytes: int = inherited(
        BROKER_SETTINGS["log.retention.bytes"], "How much of each partition is kept."
    )
    max_message_bytes: int = inherited(
        BROKER_SETTINGS["message.max.bytes"],
        "The largest batch, as it is sent and as it is stored.",
    )
    message_timestamp_type: TimestampType = inherited(
        BROKER_SETTINGS["log.message.timestamp.type"],
        "Keep the producer's timestamps, or stamp messages on arrival.",
    )
    min_insync_replicas: int = inherited(
        BROKER_SETTINGS["min.insync.replicas"], "Replicas that an `acks=all` write needs."
    )
    flush_mode: FlushMode = inherited(
        BROKER_SETTINGS["flush.mode"],
        "Answer a write after its fsync, or before it. Fixed at creation.",
    )
    flush_ms: int = setting(
        INT64_MAX,
        Duration(0, INT64_MAX),
        "The longest wait before an fsync. `sync` keeps any limit, and `async` refuses one.",
    )
    flush_messages: int = setting(
        INT64_MAX, Count(1, INT64_MAX), "The most messages between two fsyncs, by the same rule."
    )
    cleanup_policy: str = inherited(
        BROKER_SETTINGS["log.cleanup.policy"],
        "Delete old messages, keep the last one of each key, or both.",
    )
    delete_retention_ms: int = inherited(
        BROKER_SETTINGS["log.cleaner.delete.retention.ms"],
        "How long a tombstone outlives its first compaction.",
    )
    min_compaction_lag_ms: int = inherited(
        BROKER_SETTINGS["log.cleaner.min.compaction.lag.ms"],
        "A younger message is never compacted.",
    )
    max_compaction_lag_ms: int = inherited(
        BROKER_SETTINGS["log.cleaner.max.compaction.lag.ms"],
        "An older message makes its partition due.",
    )
    min_cleanable_dirty_ratio: float = inherited(
        BROKER_SETTINGS["log.cleaner.min.cleanable.ratio"],
        "A partition is due once this share of it is not yet compacted.",
    )
    compression_type: str = inherited(
        BROKER_SETTINGS["compression.type"], "The codec of stored batches."
    )
    message_timestamp_before_max_ms: int = inherited(
        BROKER_SETTINGS["log.message.timestamp.before.max.ms"],
        "How far in the past a producer's timestamp may lie.",
    )
    message_timestamp_after_max_ms: int = inherited(
        BROKER_SETTINGS["log.message.timestamp.after.max.ms"],
        "How far in the future a producer's timestamp may lie.",
    )
    index_interval_bytes: int = inherited(
        BROKER_SETTINGS["log.index.interval.bytes"],
        "Bytes of adjacent batches that share one index entry.",
    )
    segment_bytes: int = inherited(
        BROKER_SETTINGS["log.segment.bytes"],
        "The size at which a dedicated segment is sealed.",
        Size(14),
    )
    segment_ms: int = inherited(
        BROKER_SETTINGS["log.roll.ms"], "The age at which a dedicated segment is sealed."
    )
    segment_jitter_ms: int = setting(
        0, Duration(0, INT64_MAX), "The most that a dedicated segment is sealed early."
    )
    storage_layout: str = setting(
        "shared",
        Choice("shared", "dedicated"),
        "Share a log with other topics, or have one for each partition. Fixed at creation.",
    )
    retention_consumed: str = setting(
        "ignore",
        Choice("ignore", "keep", "delete"),
        "Hold expired messages until every group has read them, or free messages once they have.",
    )
    index_keys: bool = setting(True, Flag(), "New messages can be looked up by key.")
    trace_enable: bool = setting(False, Flag(), "Record the journey of each message.")
    delay_enable: bool = setting(
        False, Flag(), "Kafka clients may send delayed and half messages, by their headers."
    )
    cache_max_bytes: int = setting(
        UNLIMITED, Size(0, INT64_MAX, unlimited=True), "The most of the cache pool that it holds."
    )
    view_source: str | None = setting(
        None, Text(249), "Makes it a read-only view of this topic. Fixed at creation."
    )
    view_filter: str | None = setting(
        None, Text(4096), "The messages that a view shows: tags, or SQL92 over headers."
    )

    @classmethod
    def resolve(cls, settings: Settings, overrides: Mapping[str, str]) -> Self:
        """Raises RefusedError(INVALID_CONFIG) for an override that is not valid."""
        values = {name: getattr(settings, parent) for name, parent in _INHERITED.items()}
        for key, text in overrides.items():
            value = _parse(key, text)
            if key in _SERVED:
                values[_SERVED[key].attribute] = value
        topic = cls(**values)
        lags = {"min.compaction.lag.ms", "max.compaction.lag.ms"}
        if lags <= overrides.keys() and topic.min_compaction_lag_ms > topic.max_compaction_lag_ms:
            raise _refusal("min.compaction.lag.ms is above max.compaction.lag.ms")
        if topic.flush_mode == "async" and min(topic.flush_ms, topic.flush_messages) < INT64_MAX:
            raise _refusal("flush.ms and flush.messages need a topic with flush.mode=sync")
        return topic


_SERVED = declared_in(TopicSettings)
_INHERITED = {
    each.attribute: BROKER_SETTINGS[each.inherits].attribute
    for each in _SERVED.values()
    if each.inherits
}

_WITHOUT_EFFECT = (
    Setting("segment.index.bytes", 10 * MIB, Size(4), "No effect: an index has no fixed size."),
    Setting("preallocate", False, Flag(), "No effect: the broker sizes its files itself."),
    Setting(
        "file.delete.delay.ms",
        MINUTE_MS,
        Duration(0, INT64_MAX),
        "No effect: deleting a file doesn't disturb its readers.",
    ),
    Setting(
        "errors.deadletterqueue.group.enable",
        False,
        Flag(),
        "No effect: any topic may take dead letters.",
    ),
    Setting(
        "unclean.leader.election.enable",
        "false",
        Choice("false", why="only a replica that is in sync may lead"),
        "Only a replica that is in sync may lead.",
    ),
)

TOPIC_SETTINGS = _SERVED | {each.key: each for each in _WITHOUT_EFFECT}

REFUSED_TOPIC_KEYS = (
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.zstd.level",
    "follower.replication.throttled.replicas",
    "leader.replication.throttled.replicas",
    "local.retention.bytes",
    "local.retention.ms",
    "max.decompressed.message.bytes",
    "message.timestamp.difference.max.ms",
    "remote.copy.lag.bytes",
    "remote.copy.lag.ms",
    "remote.log.copy.disable",
    "remote.log.delete.on.disable",
    "remote.storage.enable",
)


def normalize_topic_overrides(overrides: Mapping[str, str]) -> dict[str, str]:
    """The overrides, spelled canonically. Raises RefusedError(INVALID_CONFIG)."""
    values = {key: _parse(key, text) for key, text in overrides.items()}
    return {key: TOPIC_SETTINGS[key].kind.format(value) or "" for key, value in values.items()}


def _parse(key: str, text: str) -> Any:
    if key in REFUSED_TOPIC_KEYS:
        raise _refusal(f"{key} is not supported by this version")
    if key not in TOPIC_SETTINGS:
        shown = key[:_MAX_TEXT_CHARACTERS]
        raise _refusal(f"unknown topic setting {shown!r}{suggestion(key, TOPIC_SETTINGS)}")
    if len(str(text)) > _MAX_TEXT_CHARACTERS and not isinstance(TOPIC_SETTINGS[key].kind, Text):
        raise _refusal(f"{key}: the value is too long")
    try:
        return TOPIC_SETTINGS[key].kind.parse(text)
    except ValueError as error:
        raise _refusal(f"{key}: {error}") from None


def _refusal(message: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_CONFIG, message)
