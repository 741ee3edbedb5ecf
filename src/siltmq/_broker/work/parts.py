"""The parts of the broker that work queues are built on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from random import Random

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.leaders import Leaders
from siltmq._broker.messages.sending import Sender
from siltmq._broker.messages.service import Messages
from siltmq._broker.placement.nodes import Nodes
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing import Tracer
from siltmq._broker.work.rules import Rules, dead_letter_topic
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import Settings
from siltmq._config.share import ShareSettings, resolve_share_settings

_KEPT_SETUPS = 1024


@dataclass(frozen=True)
class WorkParts:
    settings: Settings
    catalog: Catalog
    topics: Topics
    shards: LocalShards
    nodes: Nodes
    leaders: Leaders
    messages: Messages
    sender: Sender
    groups: GroupCoordinator
    tracer: Tracer
    rng: Random

    def now_ms(self) -> int:
        return self.shards.environment.clock()

    def start_or(self, group: str, otherwise: str = "earliest") -> str | None:
        """None if a setting says where the group starts."""
        return None if "share.auto.offset.reset" in self.settings_of(group).given else otherwise

    def settings_of(self, group: str) -> ShareSettings:
        return self._resolve(*self.catalog.group_overrides.get(group, {}).items())[0]

    def rules_of(self, group: str) -> Rules:
        return self._resolve(*self.catalog.group_overrides.get(group, {}).items())[1]

    def dead_letter_topic_of(self, group: str) -> str:
        return dead_letter_topic(group, self.settings_of(group))

    @cached_property
    def _resolve(self) -> Callable[..., tuple[ShareSettings, Rules]]:
        """Every request needs them, and most groups are set up alike."""

        @lru_cache(_KEPT_SETUPS)
        def resolve(*overrides: tuple[str, str]) -> tuple[ShareSettings, Rules]:
            settings = resolve_share_settings(self.settings, dict(overrides))
            return settings, Rules.of(settings)

        return resolve
