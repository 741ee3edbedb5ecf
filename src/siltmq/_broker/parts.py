"""The parts of a broker that differ between a single node and a node of a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from siltmq._broker.catalog.group_settings import ConfigureGroup
from siltmq._broker.catalog.producer_ids import ProducerIds
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.holding import Holding
from siltmq._broker.journal import JournalWriter
from siltmq._broker.leaders import Leaders
from siltmq._broker.messages.lookup import Page, Query
from siltmq._broker.messages.sending import Sender
from siltmq._broker.messages.service import Messages
from siltmq._broker.placement.nodes import Nodes
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing import Tracer
from siltmq._broker.transactions import TransactionCoordinator
from siltmq._broker.transactions.hanging import Aborter
from siltmq._broker.upkeep.housekeeping import Housekeeping
from siltmq._broker.work import WorkQueues


class Finder(Protocol):
    async def find(self, topic_name: str, query: Query) -> Page: ...

    async def close(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Parts:
    nodes: Nodes
    topics: Topics
    messages: Messages
    leaders: Leaders
    sender: Sender
    tracer: Tracer
    holding: Holding
    lookup: Finder
    groups: GroupCoordinator
    configure_group: ConfigureGroup
    transactions: TransactionCoordinator
    aborter: Aborter
    producer_ids: ProducerIds
    work: WorkQueues
    housekeeping: Housekeeping
    catalog: Catalog
    catalog_writer: Callable[[], JournalWriter]
    """Raises RefusedError unless this node leads the catalog."""
