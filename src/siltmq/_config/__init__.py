"""Broker and topic settings."""

from siltmq._config.address import Address
from siltmq._config.broker import FlushMode, Settings, TimestampType
from siltmq._config.entry import Entry, SettingError
from siltmq._config.group import GroupTiming, normalize_group_overrides, resolve_group_timing
from siltmq._config.kinds import UNLIMITED, ValueType
from siltmq._config.loading import load_settings
from siltmq._config.share import ShareSettings, resolve_share_settings
from siltmq._config.topic import TopicSettings, normalize_topic_overrides
from siltmq._config.views import (
    SettingSource,
    SettingView,
    Synonym,
    describe_broker,
    describe_group,
    describe_topic,
)

__all__ = [
    "UNLIMITED",
    "Address",
    "Entry",
    "FlushMode",
    "GroupTiming",
    "SettingError",
    "SettingSource",
    "SettingView",
    "Settings",
    "ShareSettings",
    "Synonym",
    "TimestampType",
    "TopicSettings",
    "ValueType",
    "describe_broker",
    "describe_group",
    "describe_topic",
    "load_settings",
    "normalize_group_overrides",
    "normalize_topic_overrides",
    "resolve_group_timing",
    "resolve_share_settings",
]
