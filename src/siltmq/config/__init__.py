"""Broker and topic settings."""

from siltmq.config.address import Address
from siltmq.config.broker import FlushMode, Settings, TimestampType
from siltmq.config.entry import Entry, SettingError
from siltmq.config.group import GroupTiming, normalize_group_overrides, resolve_group_timing
from siltmq.config.kinds import UNLIMITED, ValueType
from siltmq.config.loading import load_settings
from siltmq.config.share import ShareSettings, resolve_share_settings
from siltmq.config.topic import TopicSettings, normalize_topic_overrides
from siltmq.config.views import (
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
