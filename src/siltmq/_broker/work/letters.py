"""A dead letter: the message, with headers after its own that say where it is from and why."""

from typing import NamedTuple

from siltmq._broker.access.names import strip
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Draft, Topic, only
from siltmq._broker.work.stored import Stored, first_headers
from siltmq._broker.work.values import DeadLetter
from siltmq._records.batch import NewRecord

TOPIC_SETTINGS = {
    "cleanup.policy": "delete",
    "flush.mode": "sync",
    "max.message.bytes": "128MiB",
    "retention.bytes": "-1",
    "retention.consumed": "ignore",
    "retention.ms": "-1",
}
# The first six are Kafka's.
_NAMES = (
    b"__dlq.errors.topic",
    b"__dlq.errors.partition",
    b"__dlq.errors.offset",
    b"__dlq.errors.group",
    b"__dlq.errors.delivery.count",
    b"__dlq.errors.message",
    b"silt-dead-topic-id",
    b"silt-dead-timestamp",
    b"silt-dead-is-copy",
)


class Death(NamedTuple):
    """In the order of a letter's headers. The place and the time are the original's."""

    topic: str
    partition: int
    offset: int
    group: str
    deliveries: int
    reason: str
    topic_id: str
    timestamp: int


class Letter(NamedTuple):
    """Its names are as its tenant's clients spell them, and any producer may have forged them."""

    shown: DeadLetter
    group: str
    topic_id: str
    original_timestamp: int
    is_copy: bool


async def open_dead_letters(topics: Topics, name: str) -> Topic:
    """It is made even if clients may make no topics. Raises RefusedError."""
    draft = Draft(name, 1, None, TOPIC_SETTINGS)
    return topics.get(name) or only(await topics.editor.create([draft], False, True))


def write_letter(
    message: Stored | NewRecord, death: Death, now_ms: int, *, is_copy: bool
) -> NewRecord:
    told = death._replace(topic=strip(death.topic), group=strip(death.group))
    facts = *told, "true" if is_copy else "false"
    headers = [(name, str(fact).encode()) for name, fact in zip(_NAMES, facts, strict=True)]
    if is_copy:
        own = first_headers(message.headers)
        return NewRecord(now_ms, message.key, message.value, [*own, *headers])
    return NewRecord(now_ms, None, None, headers)


def read_letter(stored: Stored, partition: int) -> Letter | None:
    """None if somebody else has written it."""
    own, added = stored.headers[: -len(_NAMES)], stored.headers[-len(_NAMES) :]
    if tuple(name for name, _ in added) != _NAMES:
        return None
    try:
        topic, index, offset, group, count, reason, topic_id, timestamp, is_copy = (
            (value or b"").decode() for _, value in added
        )
        numbers = [int(each) for each in (index, offset, count, timestamp)]
    except ValueError:
        return None
    if any(abs(each) >= 1 << 62 for each in numbers):
        return None
    message = f"{partition}-{stored.offset}", stored.timestamp, stored.key, stored.value, own
    shown = DeadLetter(*message, topic, numbers[0], numbers[1], numbers[2], reason)
    return Letter(shown, group, topic_id, numbers[3], is_copy == "true")
