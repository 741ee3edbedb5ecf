"""Sends a capture's messages when they are due, and reads them back.

One loop does both, since threads would add their waits for the interpreter's lock to every figure.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from threading import Event
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from siltmq._clock import system_clock
from siltmq._config.units import KIB, MIB
from siltmq._traffic.capture.layout import Message
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.client.connection import Connection, Place, in_words, rewind
from siltmq._traffic.errors import TrafficError
from siltmq._traffic.replay.destination import message_limit_bytes
from siltmq._traffic.replay.ledger import Lane, Ledger, fingerprint

_SENDS_PER_TURN = 200
_READS_PER_TURN = 1000
_MAX_UNACKNOWLEDGED = 50_000
_MAX_UNACKNOWLEDGED_BYTES = 64 * MIB
# A producer sends one partition in a request, and has five requests in flight. With many
# partitions a single one would keep messages waiting, and the target would get the blame.
_PARTITIONS_PER_PRODUCER = 5
_MAX_PRODUCERS = 16
_MAX_OUTSTANDING = 200_000
# The clients can't be waited for together, so this is how finely answers are timed.
_NAP_S = 0.0003
_IDLE_NAP_S = 0.05
_PROGRESS_EVERY_S = 0.25


@dataclass(frozen=True, kw_only=True)
class Pacing:
    speed: float | None = 1.0
    """None is as fast as the target takes them."""
    max_gap_ms: int | None = None
    """Longer silences of the capture are cut to this."""
    keeps_timestamps: bool = True
    producers: int | None = None


@dataclass(kw_only=True)
class Outcome:
    ledger: Ledger
    began_ms: int = 0
    duration_s: float = 0
    held_s: float = 0
    """For how long a message was due, but too many earlier ones were unanswered or unread."""
    idle_s: float = 0
    is_interrupted: bool = False
    abandoned: str | None = None
    """Why it gave up."""
    reread: int | None = None
    """The messages that the second reading found, if it came to its end."""
    reread_s: float = 0


def schedule(messages: Iterable[Message], pacing: Pacing) -> Iterator[tuple[float, Message]]:
    """Each with the seconds from the start at which it is due."""
    elapsed_ms, previous_ms = 0, None
    for message in messages:
        gap_ms = 0 if previous_ms is None else message.due_ms - previous_ms
        elapsed_ms += gap_ms if pacing.max_gap_ms is None else min(gap_ms, pacing.max_gap_ms)
        previous_ms = message.due_ms
        yield elapsed_ms / 1000 / pacing.speed if pacing.speed else 0.0, message


def producer_defaults(connection: Connection, capture: Capture) -> dict[str, object]:
    given = connection.properties.values
    if given.get("acks") == "0":
        raise TrafficError("with acks=0 nothing can be measured; use acks=1 or acks=all")
    is_idempotent = given.get("acks") != "1" and given.get("enable.idempotence") != "false"
    limit_bytes = message_limit_bytes(capture.largest_bytes)
    buffer_bytes = 2 * (_MAX_UNACKNOWLEDGED_BYTES + capture.largest_bytes)
    return {
        # Without idempotence, a retry could overtake and break a partition's order.
        **({"enable.idempotence": True} if is_idempotent else {"retries": 0}),
        **({"message.max.bytes": limit_bytes} if limit_bytes else {}),
        "queue.buffering.max.messages": _MAX_UNACKNOWLEDGED,
        "queue.buffering.max.kbytes": buffer_bytes // KIB,
        "enable.sparse.connections": False,
    }


class Replayer:
    """Making one connects its clients, and changes nothing."""

    def __init__(
        self, connection: Connection, capture: Capture, topics: list[str], pacing: Pacing
    ) -> None:
        self._connection, self._topics, self._pacing = connection, topics, pacing
        wanted = math.ceil(sum(capture.source.topics.values()) / _PARTITIONS_PER_PRODUCER)
        defaults = producer_defaults(connection, capture)
        count = pacing.producers or min(wanted, _MAX_PRODUCERS)
        self._producers = [connection.producer(defaults) for _ in range(count)]
        self._producer_of: dict[Lane, Producer] = {}
        self._unacknowledged_bytes = 0
        self._starts: list[TopicPartition] = []
        self._consumer = connection.consumer()
        self._ledger = Ledger()
        self._outcome = Outcome(ledger=self._ledger)
        self._lanes: dict[Place, Lane] = {}
        self._schedule = schedule(capture, pacing)
        self._next = next(self._schedule, None)
        self._began_s = 0.0
        self._owed_s = 0.0
        """The part of our lateness that the target has caused."""

    def warm_up(self, places: list[Place]) -> None:
        """So that connecting and finding the leaders is not counted as latency."""
        self._lanes = {place: Lane() for place in places}
        self._producer_of = dict(zip(self._lanes.values(), cycle(self._producers)))
        ends = self._connection.ends(places)
        self._starts = [TopicPartition(*place, end) for place, end in ends.items()]
        try:
            for producer, topic in {(self._producer_of[n], p[0]) for p, n in self._lanes.items()}:
                producer.list_topics(topic, self._connection.timeout_s)
        except KafkaException as failure:
            raise self._connection.refusal("find the leaders", failure) from None
        self._read_to_end(Event(), lambda count: None)

    def reread(self, stop: Event, on_progress: Callable[[int], None]) -> None:
        """As a consumer that comes late, which needs the caches and the index more."""
        self._consumer.close()
        self._consumer = self._connection.consumer()
        began_s = time.monotonic()
        try:
            count = self._read_to_end(stop, on_progress)
        except TrafficError as error:
            self._outcome.abandoned = str(error)
            return
        self._outcome.is_interrupted = stop.is_set()
        self._outcome.reread = None if stop.is_set() else count
        self._outcome.reread_s = time.monotonic() - began_s

    def run(self, stop: Event, on_progress: Callable[[Ledger], None]) -> Outcome:
        """`stop` ends the sending; what has been sent is still waited for."""
        outcome, ledger = self._outcome, self._ledger
        outcome.began_ms, self._began_s = system_clock(), time.monotonic()
        shown_s = -_PROGRESS_EVERY_S
        while self._next or ledger.outstanding:
            turn_s, sent = self._now_s(), ledger.sent
            if stop.is_set() and self._next:
                outcome.is_interrupted, self._next = True, None
            is_held = self._send_due()
            answers = sum(producer.poll(0) for producer in self._producers)
            if not answers + self._read() + ledger.sent - sent:
                self._nap()
            now_s = self._now_s()
            if is_held:
                outcome.held_s += now_s - turn_s
                self._owed_s += now_s - turn_s
            if ledger.outstanding and turn_s - ledger.last_progress_s > self._connection.timeout_s:
                self._abandon()
                break
            if now_s - shown_s >= _PROGRESS_EVERY_S:
                shown_s = now_s
                on_progress(ledger)
        outcome.duration_s = self._now_s()
        return outcome

    def close(self) -> None:
        self._purge()
        self._consumer.close()

    def _send_due(self) -> bool:
        """Whether the target holds up a message that is due."""
        ledger, pacing = self._ledger, self._pacing
        room = _MAX_OUTSTANDING - ledger.outstanding
        for count in range(_SENDS_PER_TURN):
            now_s = self._now_s()
            if self._next is None or self._next[0] > now_s:
                break
            if count >= room or self._unacknowledged_bytes >= _MAX_UNACKNOWLEDGED_BYTES:
                return True
            due_s, message = self._next
            due_s = due_s if pacing.speed else now_s
            _, timestamp_ms, number, partition, key, value, headers = message
            topic = self._topics[number]
            lane = self._lanes[topic, partition]
            mark, size_bytes = fingerprint(key, value), message.size_bytes
            refusal = None
            try:
                self._producer_of[lane].produce(
                    topic,
                    value,
                    key,
                    partition,
                    on_delivery=partial(self._answered, lane, mark, size_bytes, due_s),
                    timestamp=timestamp_ms if pacing.keeps_timestamps else 0,
                    headers=headers or None,
                )
                self._unacknowledged_bytes += size_bytes
            except BufferError:
                return True
            except KafkaException as error:
                refusal = error.args[0]
            self._owed_s = min(self._owed_s, now_s - due_s)
            ledger.send(lane, due_s, now_s - due_s - self._owed_s, now_s)
            self._next = next(self._schedule, None)
            if refusal:
                ledger.fail(lane, in_words(refusal))
                if refusal.code() == KafkaError._FATAL:
                    self._outcome.abandoned = self._with_last_error("the producer has failed")
                    self._next = None
        return False

    def _answered(
        self, lane: Lane, mark: int, size_bytes: int, due_s: float, error: Any, message: Any
    ) -> None:
        self._unacknowledged_bytes -= size_bytes
        if not error:
            self._ledger.acknowledge(lane, message.offset(), mark, size_bytes, due_s, self._now_s())
        elif error.code() in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            self._ledger.fail(lane, "no answer came")
        else:
            self._ledger.fail(lane, in_words(error))

    def _read(self) -> int:
        events: list[Any] = self._consumer.consume(_READS_PER_TURN, 0)
        now_s = self._now_s()
        for event in events:
            place = event.topic(), event.partition()
            if not (error := event.error()):
                mark = fingerprint(event.key(), event.value())
                self._ledger.read(self._lanes[place], event.offset(), mark, now_s)
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                rewind(self._consumer, place)
        return len(events)

    def _read_to_end(self, stop: Event, on_progress: Callable[[int], None]) -> int:
        """From where the replay begins. Returns the number of messages."""
        self._consumer.assign(self._starts)
        waiting, count, heard_s = set(self._lanes), 0, time.monotonic()
        while waiting and not stop.is_set():
            events: list[Any] = self._consumer.consume(_READS_PER_TURN, 0.01)
            before = count, len(waiting)
            for event in events:
                if not (error := event.error()):
                    count += 1
                elif error.code() == KafkaError._PARTITION_EOF:
                    waiting.discard((event.topic(), event.partition()))
                elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                    rewind(self._consumer, (event.topic(), event.partition()))
                elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise TrafficError(f"cannot read {event.topic()}: {in_words(error)}")
            if (count, len(waiting)) != before:
                heard_s = time.monotonic()
                on_progress(count)
            elif time.monotonic() - heard_s > self._connection.timeout_s:
                topic, partition = min(waiting)
                raise TrafficError(f"cannot read {topic}: partition {partition} gave no answer")
        return count

    def _nap(self) -> None:
        began_s = self._now_s()
        nap_s = _NAP_S if self._ledger.outstanding else _IDLE_NAP_S
        if self._next and self._next[0] > began_s:
            nap_s = min(nap_s, self._next[0] - began_s)
        time.sleep(nap_s)
        self._outcome.idle_s += self._now_s() - began_s

    def _abandon(self) -> None:
        silence = f"nothing was acknowledged or read for {self._connection.timeout_s:g} s"
        self._outcome.abandoned = self._with_last_error(silence)
        self._purge()

    def _purge(self) -> None:
        for producer in self._producers:
            if len(producer):
                producer.purge()
                producer.flush(1)

    def _with_last_error(self, why: str) -> str:
        error = self._connection.last_error
        return f"{why} ({in_words(error)})" if error else why

    def _now_s(self) -> float:
        return time.monotonic() - self._began_s
