"""Copies messages from a cluster into a capture. It only ever reads."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from threading import Event
from typing import Any, Literal, NamedTuple

from confluent_kafka import Consumer, KafkaError, TopicPartition

from siltmq._clock import system_clock
from siltmq._traffic.capture.layout import Message, Source
from siltmq._traffic.capture.writer import CaptureWriter
from siltmq._traffic.client.connection import Connection, Place, in_words, rewind
from siltmq._traffic.errors import TrafficError

_MESSAGES_PER_POLL = 500
_POLL_S = 0.02
_FLUSH_EVERY_S = 0.5
# A message that arrives just after we began was stamped a little before.
_STAMPED_EARLY_MS = 1000
_MAX_WARNINGS = 20
_FINAL_ERRORS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError._BAD_MSG,
    KafkaError._BAD_COMPRESSION,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError._FATAL,
)


@dataclass(frozen=True, kw_only=True)
class Extent:
    """What to record. The first limit that is reached ends it."""

    since: Literal["start", "now"] | int = "now"
    until: Literal["end"] | int | None = None
    duration_ms: int | None = None
    """Of the traffic, counted from `since`."""
    messages: int | None = None
    size_bytes: int | None = None


class Progress(NamedTuple):
    messages: int
    size_bytes: int
    share: float | None
    """Of the work that is done, if it has a limit."""


def choose_topics(
    connection: Connection, names: Sequence[str], pattern: re.Pattern[str] | None
) -> dict[str, int]:
    """Each with its number of partitions. A pattern takes no internal topic."""
    topics = connection.partition_counts(dict.fromkeys(names)) if names else {}
    if missing := [name for name in names if name not in topics]:
        nearest = get_close_matches(missing[0], connection.all_topics(), n=1)
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        raise TrafficError(f"{connection.address} has no topic {missing[0]}{hint}")
    if pattern:
        listed = connection.all_topics().items()
        matches = {n: count for n, count in listed if pattern.fullmatch(n) and n[:2] != "__"}
        if not matches:
            raise TrafficError(f"no topic's whole name matches the expression {pattern.pattern}")
        topics |= matches
    return dict(sorted(topics.items()))


@dataclass(slots=True)
class _Partition:
    topic: int
    position: int
    live_from: int
    """The offset of the first message that arrived while we watched."""
    due_ms: int
    end: int | None = None


class Recorder:
    """Making one fixes where each partition begins."""

    def __init__(
        self, connection: Connection, topics: dict[str, int], extent: Extent, *, is_shape: bool
    ) -> None:
        self._connection, self._extent = connection, extent
        self._began_ms = system_clock()
        self.source = Source(
            is_shape=is_shape,
            cluster_id=connection.cluster_id,
            brokers=connection.brokers,
            recorded_at_ms=self._began_ms,
            topics=topics,
        )
        self.warnings: list[str] = []
        places = [(name, index) for name, count in topics.items() for index in range(count)]
        ends = connection.ends(places)
        starts, self._since_ms = self._starts(ends)
        numbers = {name: number for number, name in enumerate(topics)}
        self._open = {
            place: _Partition(numbers[place[0]], starts[place], ends[place], self._since_ms)
            for place in places
        }
        limits = [extent.until] if isinstance(extent.until, int) else []
        limits += [self._since_ms + extent.duration_ms] if extent.duration_ms else []
        self._until_ms = min(limits, default=None)
        self._offsets_to_read: int | None = None
        self._consumer: Consumer = connection.consumer()
        if self._until_ms is not None and self._until_ms <= self._began_ms:
            later = connection.first_since(places, self._until_ms + 1)
            self._end_at({p: ends[p] if f.offset < 0 else f.offset for p, f in later.items()})
        elif extent.until == "end":
            self._end_at(ends)

    def run(
        self, writer: CaptureWriter, stop: Event, on_progress: Callable[[Progress], None]
    ) -> None:
        """After a failure the capture holds what came before it, and says so."""
        try:
            wanted = [TopicPartition(*place, each.position) for place, each in self._open.items()]
            self._consumer.assign(wanted)
            self._copy(writer, stop, on_progress)
        except TrafficError as error:
            writer.finish([*self.warnings, f"The recording ended early: {error}."])
            raise
        else:
            writer.finish(self.warnings)
        finally:
            self._consumer.close()

    def _copy(
        self, writer: CaptureWriter, stop: Event, on_progress: Callable[[Progress], None]
    ) -> None:
        heard_s, flushed_s = time.monotonic(), 0.0
        while self._open and not stop.is_set():
            events = self._consumer.consume(_MESSAGES_PER_POLL, _POLL_S)
            now_s, now_ms = time.monotonic(), system_clock()
            has_ends = self._offsets_to_read is not None
            if not has_ends and self._until_ms is not None and now_ms >= self._until_ms:
                self._end_at(self._connection.ends(self._open))
            for event in events:
                self._take(event, writer, now_ms)
                if self._is_full(writer):
                    return
            if not has_ends or any(not each.error() for each in events):
                heard_s = now_s
            elif self._open and now_s - heard_s > self._connection.timeout_s:
                topic, partition = next(iter(self._open))
                raise TrafficError(
                    f"the rest of {topic}, partition {partition}, did not come;"
                    " it may be deleted or without a leader"
                )
            if now_s - flushed_s >= _FLUSH_EVERY_S:
                flushed_s = now_s
                writer.flush()
                self._note_outage()
                on_progress(Progress(writer.messages, writer.size_bytes, self._share(writer)))

    def _take(self, event: Any, writer: CaptureWriter, now_ms: int) -> None:
        place, offset = (event.topic(), event.partition()), event.offset()
        error, partition = event.error(), self._open.get(place)
        if error and error.code() != KafkaError._PARTITION_EOF:
            self._handle(error, place)
        elif partition is not None and offset >= partition.position:
            if not error and (partition.end is None or offset < partition.end):
                timestamp_ms = event.timestamp()[1]
                self._advance_clock(partition, offset, timestamp_ms, now_ms)
                contents = event.key(), event.value(), self._headers(event)
                writer.add(
                    Message(partition.due_ms, timestamp_ms, partition.topic, place[1], *contents)
                )
            partition.position = offset + (not error)
            if partition.end is not None and partition.position >= partition.end:
                del self._open[place]
                self._consumer.pause([TopicPartition(*place)])

    def _advance_clock(
        self, partition: _Partition, offset: int, timestamp_ms: int, now_ms: int
    ) -> None:
        """A producer may stamp any time on a message, so one that can't be true is replaced."""
        if offset >= partition.live_from:
            is_credible = self._began_ms - _STAMPED_EARLY_MS <= timestamp_ms <= now_ms
            partition.due_ms = max(partition.due_ms, timestamp_ms if is_credible else now_ms)
        elif partition.due_ms < timestamp_ms <= now_ms:
            partition.due_ms = timestamp_ms

    def _headers(self, event: Any) -> Any:
        try:
            return event.headers() or []
        except (UnicodeError, SystemError):
            self._warn(f"Headers with a name that is not UTF-8 are missing from {event.topic()}.")
            return []

    def _handle(self, error: KafkaError, place: Place) -> None:
        """The client retries all that is not named here."""
        if error.code() in _FINAL_ERRORS:
            raise TrafficError(f"cannot read {place[0] or 'the topics'}: {in_words(error)}")
        if error.code() == KafkaError._AUTO_OFFSET_RESET and place in self._open:
            self._warn(f"Messages of {place[0]} were deleted before they could be recorded.")
            rewind(self._consumer, place)

    def _note_outage(self) -> None:
        error, self._connection.last_error = self._connection.last_error, None
        if error and error.code() in (KafkaError._TRANSPORT, KafkaError._AUTHENTICATION):
            self._warn("A broker was out of reach at times; the newest messages may be missing.")

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < _MAX_WARNINGS:
            self.warnings.append(warning)

    def _starts(self, ends: dict[Place, int]) -> tuple[dict[Place, int], int]:
        """The first offsets, and the time that they stand for."""
        since = self._extent.since
        if since == "now":
            return ends, self._began_ms
        if since == "start":
            firsts = self._connection.first_since(ends, 1).values()
            times_ms = [each.timestamp_ms for each in firsts if each.offset >= 0]
            return self._connection.starts(ends), min([*times_ms, self._began_ms])
        found = self._connection.first_since(ends, since)
        return {p: ends[p] if f.offset < 0 else f.offset for p, f in found.items()}, since

    def _end_at(self, ends: dict[Place, int]) -> None:
        for place, partition in self._open.items():
            partition.end = ends[place]
        self._open = {p: each for p, each in self._open.items() if each.position < ends[p]}
        self._offsets_to_read = self._offsets_left()

    def _offsets_left(self) -> int:
        return sum((each.end or 0) - each.position for each in self._open.values())

    def _is_full(self, writer: CaptureWriter) -> bool:
        messages, size_bytes = self._extent.messages, self._extent.size_bytes
        return writer.messages == messages or bool(size_bytes and writer.size_bytes >= size_bytes)

    def _share(self, writer: CaptureWriter) -> float | None:
        shares = []
        if self._extent.messages:
            shares.append(writer.messages / self._extent.messages)
        if self._extent.size_bytes:
            shares.append(writer.size_bytes / self._extent.size_bytes)
        if self._offsets_to_read:
            shares.append(1 - self._offsets_left() / self._offsets_to_read)
        if self._until_ms is not None and self._until_ms > self._began_ms:
            shares.append(
                min(1, (system_clock() - self._began_ms) / (self._until_ms - self._began_ms))
            )
        return max(shares, default=None)
