"""The settings of a work queue, which Kafka calls a share group."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from siltmq._config.broker import BROKER_SETTINGS, Settings
from siltmq._config.declaration import Setting
from siltmq._config.kinds import Choice, Flag, Kind
from siltmq._config.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_BY_DURATION = "by_duration:"
_ISO_DURATION = re.compile(
    r"P(?=.)(?:(\d+)D)?(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d{1,9})?)S)?)?",
    re.ASCII | re.IGNORECASE,
)


class StartingPoint(Kind):
    def parse(self, value: object) -> str:
        text = str(value).strip()
        if text not in ("earliest", "latest") and parse_look_back_ms(text) is None:
            raise ValueError(
                "it must be earliest, latest or by_duration: with an ISO 8601 duration,"
                f" as in by_duration:PT12H, not {value!r}"
            )
        return text


class TopicName(Kind):
    """Or nothing."""

    def parse(self, value: object) -> str:
        text = str(value).strip()
        if text in (".", "..") or not re.fullmatch(r"(?!__)[a-zA-Z0-9._-]{0,249}", text):
            raise ValueError(f"{value!r} is not a topic's name, or starts with __")
        return text


def _from_broker(key: str) -> Setting:
    parent = BROKER_SETTINGS[f"group.{key}"]
    return Setting(key, parent.default, parent.kind, parent.doc, inherits=parent.key)


SHARE_SETTINGS = {
    each.key: each
    for each in (
        _from_broker("share.session.timeout.ms"),
        _from_broker("share.heartbeat.interval.ms"),
        _from_broker("share.record.lock.duration.ms"),
        _from_broker("share.delivery.count.limit"),
        _from_broker("share.partition.max.record.locks"),
        _from_broker("share.retry.backoff.ms"),
        Setting(
            "share.auto.offset.reset",
            "latest",
            StartingPoint(),
            "Where the group starts in a partition that it has never read.",
        ),
        Setting(
            "share.isolation.level",
            "read_committed",
            Choice("read_uncommitted", "read_committed"),
            "Whether messages of open and aborted transactions are delivered.",
        ),
        Setting("share.renew.acknowledge.enable", True, Flag(), "Whether a lease may be renewed."),
        Setting("share.ordered", False, Flag(), "Keep one message of each key in flight."),
        Setting(
            "errors.deadletterqueue.topic.name",
            "",
            TopicName(),
            "The topic for messages that are rejected or out of deliveries.",
        ),
        Setting(
            "errors.deadletterqueue.copy.record.enable",
            True,
            Flag(),
            "Whether a dead letter has the message's key and value.",
        ),
    )
}


@dataclass(frozen=True, slots=True)
class ShareSettings:
    """In the order of SHARE_SETTINGS."""

    session_timeout_ms: int
    heartbeat_interval_ms: int
    record_lock_duration_ms: int
    delivery_count_limit: int
    partition_max_record_locks: int
    retry_backoff_ms: tuple[int, ...]
    auto_offset_reset: str
    isolation_level: str
    renew_acknowledge_enable: bool
    ordered: bool
    dead_letter_topic: str
    dead_letter_copies_record: bool
    given: frozenset[str] = field(default=frozenset())
    """The keys that are set for the group or on the broker, even if to their defaults."""


def resolve_share_settings(settings: Settings, overrides: Mapping[str, str]) -> ShareSettings:
    """`overrides` have been normalized."""
    values: list[Any] = []
    given = set()
    for key, each in SHARE_SETTINGS.items():
        value = each.default
        if key in overrides:
            value = _parse(key, overrides[key])
        elif each.inherits:
            value = getattr(settings, BROKER_SETTINGS[each.inherits].attribute)
        if key in overrides or each.inherits in settings.given or value != each.default:
            given.add(key)
        values.append(value)
    return ShareSettings(*values, given=frozenset(given))  # type: ignore[misc]


@functools.lru_cache(maxsize=1024)
def _parse(key: str, text: str) -> Any:
    return SHARE_SETTINGS[key].kind.parse(text)


def parse_look_back_ms(text: str) -> int | None:
    match = text.startswith(_BY_DURATION) and _ISO_DURATION.fullmatch(text, len(_BY_DURATION))
    if not match:
        return None
    amounts = zip(match.groups("0"), (DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS), strict=True)
    return min(int(sum(Fraction(amount) * unit for amount, unit in amounts)), 100 * 365 * DAY_MS)
