"""The inventory's calls, for the JSON routes, the dashboard and the doctor alike."""

from functools import partial
from typing import TYPE_CHECKING

from siltmq._broker.inventory.browsing import Browsing
from siltmq._broker.inventory.groups import GroupListing
from siltmq._broker.inventory.members import MemberListing
from siltmq._broker.inventory.set_aside import SetAside
from siltmq._broker.inventory.storage import StorageListing
from siltmq._broker.inventory.surveying import Surveyor
from siltmq._broker.inventory.topics import TopicListing
from siltmq._broker.statistics import data_ledgers

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore


class Inventory:
    """Each call takes the `Caller` and its own names, checks its rights, and works on any node."""

    def __init__(self, core: "BrokerCore") -> None:
        shards = core.shards
        surveyor = Surveyor(core, shards, core.rate_window)
        topics = TopicListing(core, surveyor)
        browsing = Browsing(core, shards, core.reader, core.limits, core.rng)
        ledgers = partial(data_ledgers, shards, core.member)
        groups = GroupListing(core, shards.environment.policies, ledgers)
        set_aside = SetAside(core, shards, surveyor)
        storage = StorageListing(core, shards, core.partitions)

        self.topics = topics.topics
        self.partitions = topics.partitions
        self.grow = topics.grow
        self.read = browsing.read
        self.follow = browsing.follow
        self.groups = groups.groups
        self.delete_group = groups.delete
        self.members = MemberListing(core).members
        self.held = set_aside.held
        self.dead_letters = set_aside.dead_letters
        self.storage = storage.storage
        self.shard_files = storage.shard_files
