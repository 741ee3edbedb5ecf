"""Settings as a client is shown them: each value, and where it comes from."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from siltmq.config.broker import BROKER_SETTINGS, Settings
from siltmq.config.declaration import Setting
from siltmq.config.kinds import Secret, ValueType
from siltmq.config.topic import TOPIC_SETTINGS


class SettingSource(IntEnum):
    """Where a value was set. The numbers are Kafka's."""

    TOPIC = 1
    STATIC_BROKER = 4
    DEFAULT = 5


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
    return [
        _view(each, _broker_synonyms(settings, each), read_only=True)
        for each in BROKER_SETTINGS.values()
    ]


def describe_topic(settings: Settings, overrides: Mapping[str, str]) -> list[SettingView]:
    views = []
    for key, each in TOPIC_SETTINGS.items():
        own = [Synonym(key, overrides[key], SettingSource.TOPIC)] if key in overrides else []
        if each.inherits:
            fallbacks = _broker_synonyms(settings, BROKER_SETTINGS[each.inherits])
        else:
            fallbacks = [_default(each)]
        views.append(_view(each, own + fallbacks, read_only=False))
    return views


def _broker_synonyms(settings: Settings, setting: Setting) -> list[Synonym]:
    value = getattr(settings, setting.attribute)
    if setting.key not in settings.given and value == setting.default:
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
