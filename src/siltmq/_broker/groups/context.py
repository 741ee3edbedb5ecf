"""All that a group of any protocol needs from outside."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random

from siltmq._broker.groups.store import GroupStore
from siltmq._broker.topics.service import Topics
from siltmq._clock import Clock
from siltmq._config import Settings
from siltmq._loop.steps import Jobs

GroupOverrides = Mapping[str, Mapping[str, str]]
"""The settings that groups have for themselves, by group id."""


@dataclass(frozen=True, slots=True)
class GroupContext:
    settings: Settings
    topics: Topics
    overrides: GroupOverrides
    store: GroupStore
    clock: Clock
    random: Random
    jobs: Jobs = field(default_factory=Jobs)

    def new_uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))
