"""The arithmetic of a plan. It is exact, and rounds up at the end."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from siltmq._config.broker import BROKER_SETTINGS
from siltmq._config.units import DAY_MS, HOUR_MS, KIB, MIB, SECOND_MS
from siltmq._planning.footprint import KEY_ENTRY_BYTES, Footprint, footprint
from siltmq._planning.inputs import Inputs

_DAY_S = DAY_MS // SECOND_MS
# The defaults of Kafka's Java producer: linger.ms and batch.size.
_LINGER_S = Fraction(5, 1000)
_BATCH_BYTES = 16 * KIB
# Rules of thumb: what one consumer takes from a partition, and how far a healthy one falls behind.
_PARTITION_BYTES_PER_S = 10_000_000
_TAIL_S = 30
# A byte is written to the log, and again when it settles; short stretches also pass a scratch file.
_LONG_STRETCH_BYTES = 8 * KIB
_DEFAULT_HOT_WINDOW_BYTES: int = BROKER_SETTINGS["log.hot.window.bytes"].default
_DEFAULT_POOL_BYTES: int = BROKER_SETTINGS["cache.bytes"].default
_DEFAULT_SETTLE_BYTES_PER_S: int = BROKER_SETTINGS["settle.bytes.per.second"].default
_DEFAULT_MAX_MESSAGE_BYTES = MIB
_ENTRIES_PER_FENCE = 256
_PROCESS_BYTES = 256 * MIB


@dataclass(frozen=True)
class Tier:
    name: str
    holds_ms: int
    """For how long a message stays."""
    copies: int
    retained_bytes: int
    forecast_bytes: int
    recommended_bytes: int
    recommended_bytes_per_node: int | None
    """None for the object store."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    bytes_per_day: int
    """Of messages after compression, one copy."""
    retained_bytes: int
    """The same over the retention, with every copy."""
    forecast_bytes: int
    """What those take on all tiers, with headers and indexes."""
    recommended_bytes: int
    """`forecast_bytes` times `headroom`, and so more than `retained_bytes` times that."""
    recommended_bytes_per_node: int
    """Hot and warm."""
    headroom: float
    tiers: tuple[Tier, ...]
    size_bytes: int
    """The message size that the plan is for."""
    mean_size_bytes: int
    forecast_bytes_at_mean_size: int
    stored_bytes_per_message: float
    batch_messages: float
    messages_per_s: float
    retention_ms: int
    compression: float
    replicas: int
    nodes: int
    network_in_bytes_per_s_per_node: int
    network_out_bytes_per_s_per_node: int
    disk_write_bytes_per_s_per_node: int
    hot_window_bytes_per_node: int
    """For `log.hot.window.bytes`."""
    cache_bytes_per_node: int
    """For `cache.bytes`."""
    memory_bytes_per_node: int
    partitions: int
    notes: tuple[str, ...]


def plan(inputs: Inputs) -> Plan:
    rate, nodes, size = inputs.messages_per_s, inputs.node_count, inputs.size_bytes
    partitions = _partitions(inputs)
    batch = _batch_messages(inputs, size, partitions)
    each = footprint(size, batch, inputs.compression, inputs.keys)
    tiers = tuple(_tiers(inputs, each))

    mean = inputs.sizes.mean_bytes
    mean_batch = _batch_messages(inputs, mean, partitions)
    at_mean = _tiers(inputs, footprint(mean, mean_batch, inputs.compression, inputs.keys))

    stored_per_s = rate * inputs.replicas / nodes
    uploads = sum(tier.name == "cold" for tier in tiers)
    sent_per_s = rate * (inputs.replicas - 1 + inputs.consumers + uploads) / nodes
    writes = 2 if each.wire * batch >= _LONG_STRETCH_BYTES else 3
    log_bytes_per_s = ceil(stored_per_s * each.log)
    hot_window_bytes = max(_DEFAULT_HOT_WINDOW_BYTES, log_bytes_per_s * _TAIL_S)
    # Readers of a backlog come through the pool, and each wants room to read ahead.
    cache_bytes = max(_DEFAULT_POOL_BYTES, hot_window_bytes // 4)
    entries = stored_per_s * inputs.retention_ms / SECOND_MS * inputs.keys
    fence_bytes = ceil(entries * KEY_ENTRY_BYTES / _ENTRIES_PER_FENCE)
    return Plan(
        bytes_per_day=ceil(each.payload * rate * _DAY_S),
        retained_bytes=sum(tier.retained_bytes for tier in tiers),
        forecast_bytes=sum(tier.forecast_bytes for tier in tiers),
        recommended_bytes=sum(tier.recommended_bytes for tier in tiers),
        recommended_bytes_per_node=sum(tier.recommended_bytes_per_node or 0 for tier in tiers),
        headroom=float(inputs.headroom),
        tiers=tiers,
        size_bytes=ceil(size),
        mean_size_bytes=ceil(mean),
        forecast_bytes_at_mean_size=sum(tier.forecast_bytes for tier in at_mean),
        stored_bytes_per_message=round(float(each.total), 1),
        batch_messages=round(float(batch), 1),
        messages_per_s=float(rate),
        retention_ms=inputs.retention_ms,
        compression=float(inputs.compression),
        replicas=inputs.replicas,
        nodes=nodes,
        network_in_bytes_per_s_per_node=ceil(stored_per_s * each.wire),
        network_out_bytes_per_s_per_node=ceil(sent_per_s * each.wire),
        disk_write_bytes_per_s_per_node=ceil(stored_per_s * (writes * each.log + each.key_index)),
        hot_window_bytes_per_node=hot_window_bytes,
        cache_bytes_per_node=cache_bytes,
        memory_bytes_per_node=hot_window_bytes + cache_bytes + fence_bytes + _PROCESS_BYTES,
        partitions=partitions,
        notes=tuple(_notes(inputs, each, tiers, log_bytes_per_s)),
    )


def _partitions(inputs: Inputs) -> int:
    """The least that keep consumers up, as a multiple of the nodes so that they share evenly."""
    rate = inputs.messages_per_s
    needed = rate * inputs.size_bytes / _PARTITION_BYTES_PER_S
    if inputs.consumer_messages_per_s:
        needed = max(needed, rate / inputs.consumer_messages_per_s)
    return ceil(needed * inputs.headroom / inputs.node_count) * inputs.node_count


def _batch_messages(inputs: Inputs, size_bytes: Fraction, partitions: int) -> Fraction:
    if inputs.batch_messages:
        return inputs.batch_messages
    fitting = _BATCH_BYTES * inputs.compression // size_bytes
    return Fraction(max(1, min(fitting, inputs.messages_per_s * _LINGER_S // partitions)))


def _tiers(inputs: Inputs, each: Footprint) -> Iterator[Tier]:
    end_ms = inputs.retention_ms
    cold_ms = end_ms if inputs.cold_after_ms is None else min(inputs.cold_after_ms, end_ms)
    warm_ms = cold_ms if inputs.warm_after_ms is None else min(inputs.warm_after_ms, cold_ms)
    per_ms = inputs.messages_per_s / SECOND_MS
    for name, holds_ms in ("hot", warm_ms), ("warm", cold_ms - warm_ms), ("cold", end_ms - cold_ms):
        if not holds_ms and name != "hot":
            continue
        copies = 1 if name == "cold" else inputs.replicas
        forecast = per_ms * holds_ms * copies * each.log
        if name == "hot":
            forecast += per_ms * end_ms * copies * each.key_index
        recommended = forecast * inputs.headroom
        yield Tier(
            name=name,
            holds_ms=holds_ms,
            copies=copies,
            retained_bytes=ceil(per_ms * holds_ms * copies * each.payload),
            forecast_bytes=ceil(forecast),
            recommended_bytes=ceil(recommended),
            recommended_bytes_per_node=(
                None if name == "cold" else ceil(recommended / inputs.node_count)
            ),
        )


def _notes(
    inputs: Inputs, each: Footprint, tiers: tuple[Tier, ...], log_bytes_per_s: int
) -> Iterator[str]:
    if inputs.percentile == "worst" and len(inputs.sizes.steps) > 1:
        yield "Every message counts as the largest of the mix; the percentile `mean` takes less."
    if inputs.sizes.worst_bytes / inputs.compression > _DEFAULT_MAX_MESSAGE_BYTES:
        yield "Messages over 1 MiB need a larger message.max.bytes, and the same in their clients."
    if each.total > each.payload * Fraction(4, 3):
        yield (
            f"Headers and indexes add {float(each.total / each.payload - 1):.0%} to the messages."
            " The headroom comes on top of those."
            " Larger batches save some, and so does index.keys=false."
        )
    if tiers[0].holds_ms < HOUR_MS:
        yield (
            "Data leaves the hot disk within an hour, and goes a file at a time. Lower"
            " log.retention.check.interval.ms and log.segment.bytes, or allow more headroom."
        )
    if log_bytes_per_s > _DEFAULT_SETTLE_BYTES_PER_S:
        yield "A node writes more than settling does by default. Add nodes, or raise its rate."
    planned = {tier.name for tier in tiers}
    for name, after_ms in ("warm", inputs.warm_after_ms), ("cold", inputs.cold_after_ms):
        if after_ms is not None and name not in planned:
            yield f"The {name} tier stays empty: messages are gone before they are that old."
