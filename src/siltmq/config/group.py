"""The settings that one group of the consumer protocol may have for itself."""

from collections.abc import Mapping
from typing import NamedTuple

from siltmq.config.broker import BROKER_SETTINGS, Settings
from siltmq.config.declaration import Setting, suggestion
from siltmq.config.kinds import Duration
from siltmq.errors import ErrorCode, RefusedError

_SESSION, _INTERVAL = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"
_MAX_TEXT_CHARACTERS = 100

GROUP_SETTINGS = {
    key: Setting(key, parent.default, parent.kind, parent.doc, inherits=parent.key)
    for key in (_SESSION, _INTERVAL)
    for parent in [BROKER_SETTINGS[f"group.{key}"]]
}


class GroupTiming(NamedTuple):
    session_timeout_ms: int
    heartbeat_interval_ms: int


def resolve_group_timing(settings: Settings, overrides: Mapping[str, str]) -> GroupTiming:
    """`overrides` have been normalized."""
    return GroupTiming(
        int(overrides.get(_SESSION, settings.group_consumer_session_timeout_ms)),
        int(overrides.get(_INTERVAL, settings.group_consumer_heartbeat_interval_ms)),
    )


def normalize_group_overrides(settings: Settings, overrides: Mapping[str, str]) -> dict[str, str]:
    """The overrides, spelled canonically. Raises RefusedError(INVALID_CONFIG)."""
    kinds = {
        _SESSION: Duration(
            settings.group_consumer_min_session_timeout_ms,
            settings.group_consumer_max_session_timeout_ms,
            why="see group.consumer.min.session.timeout.ms and its max",
        ),
        _INTERVAL: Duration(
            settings.group_consumer_min_heartbeat_interval_ms,
            settings.group_consumer_max_heartbeat_interval_ms,
            why="see group.consumer.min.heartbeat.interval.ms and its max",
        ),
    }
    normalized = {}
    for key, text in overrides.items():
        if key not in kinds:
            shown = key[:_MAX_TEXT_CHARACTERS]
            raise _refusal(f"a group has no setting {shown!r}{suggestion(key, kinds)}")
        if len(text) > _MAX_TEXT_CHARACTERS:
            raise _refusal(f"{key}: the value is too long")
        try:
            normalized[key] = str(kinds[key].parse(text))
        except ValueError as error:
            raise _refusal(f"{key}: {error}") from None
    timing = resolve_group_timing(settings, normalized)
    if timing.heartbeat_interval_ms >= timing.session_timeout_ms:
        raise _refusal(f"{_INTERVAL} must be below {_SESSION}")
    return normalized


def _refusal(message: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_CONFIG, message)
