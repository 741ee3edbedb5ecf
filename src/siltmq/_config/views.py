"""Settings as a client is shown them: each value, and where it comes from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from siltmq._config import listeners
from siltmq._config.broker import BROKER_SETTINGS, Settings
from siltmq._config.declaration import Setting
from siltmq._config.group import GROUP_SETTINGS
from siltmq._config.kinds import Secret, ValueType
from siltmq._config.topic import TOPIC_SETTINGS


class SettingSource(IntEnum):
    """Where a value was set. The numbers are Kafka's."""

    TOPIC = 1
    STATIC_BROKER = 4
    DEFAULT = 5
    GROUP = 8


class Synonym(NamedTuple):
    name: str
    value: str | None
    source: SettingSource


@dataclass(frozen=True)
class SettingView:
    name: str
    value: str | None
    source: SettingSource
    kind: ValueType
    read_only: bool
    is_secret: bool
    doc: str
    synonyms: tuple[Synonym, ...]
    """Every value that could apply, the one in force first."""


def describe_broker(settings: Settings) -> list[SettingView]:
    """Under every name that each has, since a tool asks by the one that it knows from Kafka."""
    views, protocol = [], settings.kafka_protocol
    for each in BROKER_SETTINGS.values():
        value, is_given = _value_of(settings, each)
        views.append(_view(each, _synonyms(each, value, is_given), read_only=True))
        for name, kind in (*each.aliases.items(), *listeners.spellings_of(each.key, protocol)):
            alias = replace(each, key=name, kind=kind)
            views.append(_view(alias, _synonyms(alias, value, is_given), read_only=True))
    return views


def describe_topic(
    settings: Settings, overrides: Mapping[str, str], of_source: Mapping[str, str] | None = None
) -> list[SettingView]:
    """What a view's source has set shows as the view's default, so that no tool writes it back."""
    inherited = {
        k: value
        for k, value in (of_source or {}).items()
        if k not in overrides and not k.startswith("view.")
    }
    views = _describe_own(settings, TOPIC_SETTINGS, {**inherited, **overrides}, SettingSource.TOPIC)
    return [
        replace(each, source=SettingSource.DEFAULT, read_only=True)
        if each.name in inherited
        else each
        for each in views
    ]


def describe_group(settings: Settings, overrides: Mapping[str, str]) -> list[SettingView]:
    return _describe_own(settings, GROUP_SETTINGS, overrides, SettingSource.GROUP)


def _describe_own(
    settings: Settings,
    declared: Mapping[str, Setting],
    overrides: Mapping[str, str],
    source: SettingSource,
) -> list[SettingView]:
    views = []
    for key, each in declared.items():
        own = [Synonym(key, overrides[key], source)] if key in overrides else []
        if each.inherits:
            parent = BROKER_SETTINGS[each.inherits]
            fallbacks = _synonyms(parent, *_value_of(settings, parent))
        else:
            fallbacks = [_default(each)]
        views.append(_view(each, own + fallbacks, read_only=False))
    return views


def _value_of(settings: Settings, setting: Setting) -> tuple[object, bool]:
    """And whether the user gave it."""
    value = getattr(settings, setting.attribute)
    return value, setting.key in settings.given or value != setting.default


def _synonyms(setting: Setting, value: object, is_given: bool) -> list[Synonym]:
    if not is_given:
        return [_default(setting)]
    shown = None if isinstance(setting.kind, Secret) else setting.kind.format(value)
    given = Synonym(setting.key, shown, SettingSource.STATIC_BROKER)
    return [given, _default(setting)]


def _default(setting: Setting) -> Synonym:
    return Synonym(setting.key, setting.kind.format(setting.default), SettingSource.DEFAULT)


def _view(setting: Setting, synonyms: list[Synonym], *, read_only: bool) -> SettingView:
    _, value, source = synonyms[0]
    key, kind, doc = setting.key, setting.kind, setting.doc
    is_secret = isinstance(kind, Secret)
    return SettingView(
        key, value, source, kind.value_type, read_only, is_secret, doc, tuple(synonyms)
    )
