"""Makes the clients of a cluster, asks it about itself, and puts its refusals into words."""

import logging
import re
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
    admin,
)
from confluent_kafka.admin import AdminClient

from siltmq._traffic.client.properties import Properties
from siltmq._traffic.errors import TrafficError

Place = tuple[str, int]
"""A topic and one of its partitions."""

_T = TypeVar("_T")
# The package neither declares this public name, nor types its methods.
_OFFSET_SPEC: Any = vars(admin)["OffsetSpec"]
_POLL_S = 0.005
# A name may have several addresses, of which the first refuses.
_GRACE_S = 1.5
_HOPELESS = KafkaError._AUTHENTICATION, KafkaError._SSL
_NOT_YET = (
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError._UNKNOWN_PARTITION,
)
# Errors also come by callback, so the clients' own lines would only litter the terminal.
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())


class Found(NamedTuple):
    offset: int
    """Negative if no message is as new as the time that was asked for."""
    timestamp_ms: int


class Connection:
    def __init__(self, properties: Properties, timeout_s: float) -> None:
        self.properties = properties
        self.address = properties.values["bootstrap.servers"]
        self.timeout_s = timeout_s
        self.last_error: KafkaError | None = None
        self.admin = self._client(AdminClient, {}, {})
        self.cluster_id, self.brokers = self._identify()

    def consumer(self) -> Consumer:
        """The client insists on a group's name, but is only ever assigned partitions."""
        fixed = {
            "group.id": f"siltmq-traffic-{secrets.token_hex(8)}",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
        }
        defaults = {
            "check.crcs": True,
            "fetch.queue.backoff.ms": 5,
            "fetch.wait.max.ms": 100,
        }
        return self._client(Consumer, defaults, fixed)

    def producer(self, defaults: Mapping[str, object]) -> Producer:
        return self._client(Producer, defaults, {})

    def all_topics(self) -> dict[str, int]:
        try:
            topics = self.admin.list_topics(timeout=self.timeout_s).topics
        except KafkaException as error:
            raise self.refusal("list the topics", error) from None
        return {name: len(each.partitions) for name, each in topics.items() if each.partitions}

    def partition_counts(self, names: Iterable[str]) -> dict[str, int]:
        """Of those that exist."""
        counts = {}
        wanted = TopicCollection(list(names))
        asked = self.admin.describe_topics(wanted, request_timeout=self.timeout_s)
        for name, answer in asked.items():
            try:
                counts[name] = len(self.wait(answer).partitions)
            except KafkaException as error:
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise self.refusal(f"look up topic {name}", error) from None
        return counts

    def starts(self, places: Iterable[Place]) -> dict[Place, int]:
        return {p: found.offset for p, found in self._look(places, _OFFSET_SPEC.earliest()).items()}

    def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        return {p: found.offset for p, found in self._look(places, _OFFSET_SPEC.latest()).items()}

    def first_since(self, places: Iterable[Place], time_ms: int) -> dict[Place, Found]:
        return self._look(places, _OFFSET_SPEC.for_timestamp(time_ms))

    def wait(self, answer: "Future[_T]") -> _T:
        while True:
            self.admin.poll(0)
            with suppress(TimeoutError):
                return answer.result(_POLL_S)

    def refusal(self, action: str, error: KafkaException) -> TrafficError:
        return TrafficError(f"cannot {action} on {self.address}: {in_words(error.args[0])}")

    def _look(self, places: Iterable[Place], spec: Any) -> dict[Place, Found]:
        wanted = {TopicPartition(*place): spec for place in places}
        level = self.properties.values.get("isolation.level", "read_committed").upper()
        deadline_s = time.monotonic() + self.timeout_s
        while True:
            asked = self.admin.list_offsets(
                wanted, isolation_level=IsolationLevel[level], request_timeout=self.timeout_s
            )
            try:
                answers = {(p.topic, p.partition): self.wait(each) for p, each in asked.items()}
                return {p: Found(each.offset, each.timestamp) for p, each in answers.items()}
            except KafkaException as error:
                # A new topic, or one whose leader is changing.
                if error.args[0].code() not in _NOT_YET or time.monotonic() > deadline_s:
                    raise self.refusal("look up offsets", error) from None
                time.sleep(0.1)

    def _identify(self) -> tuple[str | None, list[str]]:
        began_s = time.monotonic()
        answer = self.admin.describe_cluster(request_timeout=self.timeout_s)
        while not answer.done():
            self.admin.poll(_POLL_S)
            if error := self.last_error:
                is_overdue = time.monotonic() - began_s > _GRACE_S and self._is_all_down
                if error.code() in _HOPELESS or is_overdue:
                    break
        if not answer.done() or answer.exception():
            silence = "it gave no answer. Is that its Kafka port? Does it need TLS or a login?"
            why = in_words(self.last_error) if self.last_error else silence
            raise TrafficError(f"cannot reach a Kafka cluster at {self.address}: {why}")
        cluster = answer.result()
        return cluster.cluster_id, sorted(f"{node.host}:{node.port}" for node in cluster.nodes)

    def _client(
        self,
        kind: Callable[[dict[str, Any]], _T],
        defaults: Mapping[str, object],
        fixed: Mapping[str, object],
    ) -> _T:
        usual = {"client.id": "siltmq-traffic", "socket.nagle.disable": True}
        safe = {"allow.auto.create.topics": False, "enable.metrics.push": False}
        hooks = {"logger": _LOG, "error_cb": self._note}
        self._is_all_down = False
        try:
            return kind({**usual, **defaults, **self.properties.values, **safe, **hooks, **fixed})
        except KafkaException as error:
            raise self.properties.blame(error.args[0].str()) from None
        except (TypeError, ValueError) as error:
            raise self.properties.blame(str(error)) from None

    def _note(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._is_all_down = True
        else:
            self.last_error = error


def rewind(consumer: Consumer, place: Place) -> None:
    """To the oldest message, after the one that it wanted has been deleted."""
    consumer.incremental_unassign([TopicPartition(*place)])
    consumer.incremental_assign([TopicPartition(*place, OFFSET_BEGINNING)])


def in_words(error: KafkaError) -> str:
    """Without the client's own state, which tells the user nothing."""
    return re.sub(r"^\S+/\S+: | \(after \d+ms in state .*\)$", "", error.str())
