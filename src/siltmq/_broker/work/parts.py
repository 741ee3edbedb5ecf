"""The parts of the broker that work queues are built on."""

from dataclasses import dataclass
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

    def start_without_consumer(self, group: str) -> str | None:
        """For a start that an operator's act fixes. Unless a setting says so, it skips nothing."""
        return None if "share.auto.offset.reset" in self.settings_of(group).given else "earliest"

    def settings_of(self, group: str) -> ShareSettings:
        return resolve_share_settings(self.settings, self.catalog.group_overrides.get(group, {}))

    def rules_of(self, group: str) -> Rules:
        return Rules.of(self.settings_of(group))

    def dead_letter_topic_of(self, group: str) -> str:
        return dead_letter_topic(group, self.settings_of(group))
