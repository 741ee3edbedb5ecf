"""What a capture holds, topic by topic."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b

from siltmq._traffic.capture.layout import Message
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.distribution import Distribution

_KEPT_HASHES = 1024
_HASH_BYTES = 8
_MESSAGES_PER_PROGRESS = 4096


@dataclass(frozen=True, kw_only=True)
class TopicSummary:
    name: str
    partitions: int
    messages: int
    size_bytes: int
    median_bytes: int | None
    p99_bytes: int | None
    largest_bytes: int
    keys: int
    """Distinct ones. Beyond 1,024 it is an estimate, typically 3% off."""
    skew: float | None
    """The messages of the busiest partition, over the mean."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    is_shape: bool
    is_cut: bool
    cluster_id: str | None
    recorded_at_ms: int
    first_message_ms: int | None
    span_ms: int
    messages: int
    size_bytes: int
    file_bytes: int
    peak_messages_per_s: int
    topics: list[TopicSummary]
    warnings: list[str]


def summarize(capture: Capture, on_progress: Callable[[int], None]) -> Summary:
    tallies = [_Tally() for _ in capture.source.topics]
    second = in_second = peak = 0
    first_ms = capture.first_due_ms or 0
    for count, message in enumerate(capture):
        tallies[message.topic].add(message)
        if (now := (message.due_ms - first_ms) // 1000) != second:
            second, in_second = now, 0
        in_second += 1
        peak = max(peak, in_second)
        if not count % _MESSAGES_PER_PROGRESS:
            on_progress(count)
    source = capture.source
    topics = zip(tallies, source.topics.items(), strict=True)
    return Summary(
        is_shape=source.is_shape,
        is_cut=capture.is_cut,
        cluster_id=source.cluster_id,
        recorded_at_ms=source.recorded_at_ms,
        first_message_ms=capture.first_due_ms,
        span_ms=capture.span_ms,
        messages=capture.messages,
        size_bytes=capture.size_bytes,
        file_bytes=capture.file_bytes,
        peak_messages_per_s=peak,
        topics=sorted((t.summary(*topic) for t, topic in topics), key=lambda t: -t.size_bytes),
        warnings=capture.warnings,
    )


class _Tally:
    def __init__(self) -> None:
        self._sizes = Distribution()
        self._size_bytes = 0
        self._by_partition: Counter[int] = Counter()
        self._keys = _DistinctKeys()

    def add(self, message: Message) -> None:
        self._sizes.add(size_bytes := message.size_bytes)
        self._size_bytes += size_bytes
        self._by_partition[message.partition] += 1
        if message.key is not None:
            self._keys.add(message.key)

    def summary(self, name: str, partitions: int) -> TopicSummary:
        messages = self._by_partition.total()
        median, p99 = map(self._sizes.percentile, (50, 99))
        return TopicSummary(
            name=name,
            partitions=partitions,
            messages=messages,
            size_bytes=self._size_bytes,
            median_bytes=None if median is None else int(median),
            p99_bytes=None if p99 is None else int(p99),
            largest_bytes=int(self._sizes.largest),
            keys=self._keys.count(),
            skew=max(self._by_partition.values()) * partitions / messages if messages else None,
        )


class _DistinctKeys:
    """Keeps the largest hashes. The closer together they lie, the more keys there were."""

    def __init__(self) -> None:
        self._heap: list[int] = []
        self._kept: set[int] = set()

    def add(self, key: bytes) -> None:
        hashed = int.from_bytes(blake2b(key, digest_size=_HASH_BYTES).digest())
        if hashed not in self._kept:
            self._kept.add(hashed)
            heapq.heappush(self._heap, hashed)
            if len(self._heap) > _KEPT_HASHES + 1:
                self._kept.remove(heapq.heappop(self._heap))

    def count(self) -> int:
        if len(self._heap) <= _KEPT_HASHES:
            return len(self._heap)
        return round(_KEPT_HASHES / (1 - self._heap[0] / (1 << 8 * _HASH_BYTES)))
