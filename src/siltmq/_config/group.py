"""The settings that one group may have for itself."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from siltmq._config.broker import BROKER_SETTINGS, Settings
from siltmq._config.declaration import Setting, suggestion
from siltmq._config.kinds import Count, Kind
from siltmq._config.share import SHARE_SETTINGS, resolve_share_settings
from siltmq._errors import ErrorCode, RefusedError

_SESSION, _INTERVAL = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"
_MAX_TEXT_CHARACTERS = 1000
_SHOWN_CHARACTERS = 100

GROUP_SETTINGS = {
    key: Setting(key, parent.default, parent.kind, parent.doc, inherits=parent.key)
    for key in (_SESSION, _INTERVAL)
    for parent in [BROKER_SETTINGS[f"group.{key}"]]
} | SHARE_SETTINGS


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
    normalized = {}
    for key, text in overrides.items():
        if key not in GROUP_SETTINGS:
            shown = key[:_SHOWN_CHARACTERS]
            raise _refusal(f"a group has no setting {shown!r}{suggestion(key, GROUP_SETTINGS)}")
        if len(text) > _MAX_TEXT_CHARACTERS:
            raise _refusal(f"{key}: the value is too long")
        kind = _bounded_kind(settings, key)
        try:
            normalized[key] = kind.format(kind.parse(text)) or ""
        except ValueError as error:
            raise _refusal(f"{key}: {error}") from None
    for protocol, timing in (
        ("consumer", resolve_group_timing(settings, normalized)),
        ("share", resolve_share_settings(settings, normalized)),
    ):
        if timing.heartbeat_interval_ms >= timing.session_timeout_ms:
            raise _refusal(
                f"{protocol}.heartbeat.interval.ms must be below {protocol}.session.timeout.ms"
            )
    return normalized


def _bounded_kind(settings: Settings, key: str) -> Kind:
    """The broker bounds a number `a.b` by `group.a.min.b` and `group.a.max.b`."""
    kind = GROUP_SETTINGS[key].kind
    if not isinstance(kind, Count):
        return kind
    protocol, _, name = key.partition(".")
    low, high = (BROKER_SETTINGS[f"group.{protocol}.{end}.{name}"] for end in ("min", "max"))
    return replace(
        kind,
        minimum=getattr(settings, low.attribute),
        maximum=getattr(settings, high.attribute),
        why=f"see {low.key} and its max",
    )


def _refusal(message: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_CONFIG, message)
