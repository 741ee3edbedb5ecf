"""What can happen to a message."""

from enum import StrEnum
from hashlib import blake2b
from typing import NamedTuple

from siltmq._broker.topics.topic import Topic

MAX_TEXT_CHARACTERS = 255
SEVERAL_GROUPS = "this client id and host are in several groups"


class Step(StrEnum):
    """Steps of the same millisecond on different nodes are told in this order."""

    STORED = "stored"
    DUPLICATE = "duplicate"
    """Its idempotent producer sent it again, and that copy was dropped."""
    DELAYED = "delayed"
    PREPARED = "prepared"
    """It is held as a half message."""
    CHECKED = "checked"
    PARKED = "parked"
    COMMITTED = "committed"
    ROLLED_BACK = "rolled-back"
    CANCELLED = "cancelled"
    DUE = "due"
    DELIVERED = "delivered"
    EXTENDED = "extended"
    RETRIED = "retried"
    ACKNOWLEDGED = "acknowledged"
    DEAD_LETTERED = "dead-lettered"
    DISCARDED = "discarded"
    """Retention removed it before a work queue's group was done with it."""
    RESENT = "resent"
    REWOUND = "rewound"
    """A group's position moved back over it."""
    LOST = "lost"
    """Events were dropped here."""


class Detail(NamedTuple):
    """What happened, apart from when and to which messages."""

    step: Step
    group: str = ""
    client: str = ""
    host: str = ""
    attempt: int = 0
    until_ms: int = 0
    reason: str = ""
    view: str = ""
    view_filter: str = ""
    """Of the messages in the range, only those that match it are meant."""
    other_queue: int = 0
    """If not 0, the messages go on in that queue, or with `is_arrival` have come from it."""
    shift: int = 0
    """Added to an offset here, it gives the offset there."""
    is_arrival: bool = False
    key_digest: int = 0
    """If not 0, this is no step of a journey: it says that a held message has a key."""

    def through(self, topic: Topic) -> "Detail":
        """For a reader of this topic, which may be a view."""
        if not topic.is_view:
            return self
        text = topic.settings.view_filter if topic.filter else ""
        return self._replace(view=topic.name, view_filter=text or "")


def digest_of(topic_id: bytes, key: bytes) -> int:
    return int.from_bytes(blake2b(key, digest_size=12, salt=topic_id).digest()) | 1
