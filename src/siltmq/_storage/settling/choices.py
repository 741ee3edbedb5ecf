"""Which files are worth rewriting."""

from collections import defaultdict
from collections.abc import Iterable

from siltmq._storage.files.manifest import Settled
from siltmq._storage.index.merging import choose_merge
from siltmq._storage.policy import COMPACTED_GROUP
from siltmq._storage.settling.census import FileUsage
from siltmq._storage.settling.compaction import MAX_INPUTS
from siltmq._storage.shard import Shard
from siltmq._storage.state.shard_state import Seal

# Reading a queue in stretches this long is about as fast as reading it in one.
_CLUSTERED_BYTES = 64 << 10
_SOON_MS = 10_000
_LEAST_WASTE_BYTES = 1 << 20


def is_clustered(shard: Shard, seal: Seal) -> bool:
    """Then the segment counts as settled where it lies."""
    return (
        len(shard.ledger) <= 1
        or seal.switches <= 1
        or seal.segment_bytes // seal.switches >= _CLUSTERED_BYTES
    )


def expires_soon(usage: FileUsage, written_ms: int, now_ms: int) -> bool:
    return usage.expiry_ms - now_ms <= max(_SOON_MS, (usage.expiry_ms - written_ms) // 10)


def is_wasteful(usage: FileUsage, *, is_remote: bool = False) -> bool:
    """Retention that eats a file by degrees waits for half, so that little is copied twice."""
    if is_remote:
        return 2 * usage.finished >= usage.size > 0
    return 2 * usage.live <= usage.size > 0 or 10 * usage.finished >= usage.size > 0


def should_seal(shard: Shard, usage: FileUsage, now_ms: int) -> bool:
    """For the active segment, whose space can't come back before that."""
    if usage.overdue_ms <= now_ms or (usage.size and not usage.live):
        return True
    waste = usage.size - usage.live
    return is_wasteful(usage) and waste >= min(
        _LEAST_WASTE_BYTES, shard.rolling.segment_bytes // 16
    )


def is_misfiled(record: Settled | None, usage: FileUsage) -> bool:
    """Compacted queues must have settled files to themselves."""
    is_compacted = record is not None and record.group == COMPACTED_GROUP
    return usage.compacted != (usage.live if is_compacted else 0)


def choose_small_files(records: Iterable[Settled], file_bytes: int, span_ms: int) -> list[int]:
    """Some of one group to merge into a file that was written within `span_ms`.

    The outputs of one rewrite count as one, or those that were cut short would merge for ever.
    """
    groups: dict[int, dict[tuple[int, int], list[Settled]]] = defaultdict(dict)
    for record in sorted(records, key=lambda r: (r.first_segment, r.end_segment, r.number)):
        origin = record.first_segment, record.end_segment
        groups[record.group].setdefault(origin, []).append(record)
    for group, by_origin in groups.items():
        small = [unit for unit in by_origin.values() if 3 * _size(unit) < file_bytes]
        if chosen := _choose(small, file_bytes, None if group == COMPACTED_GROUP else span_ms):
            return [record.number for record in chosen]
    return []


def _choose(units: list[list[Settled]], file_bytes: int, span_ms: int | None) -> list[Settled]:
    def records_in(some: slice) -> list[Settled]:
        return [record for unit in units[some] for record in unit]

    def fits(some: slice) -> bool:
        records = records_in(some)
        took_ms = max(r.newest_ms for r in records) - min(r.oldest_ms for r in records)
        return (
            len(records) <= MAX_INPUTS
            and _size(records) <= file_bytes
            and (span_ms is None or took_ms <= span_ms)
        )

    return records_in(choose_merge([_size(unit) for unit in units], fits))


def _size(records: list[Settled]) -> int:
    return sum(record.size for record in records)
