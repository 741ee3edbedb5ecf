"""The parts of a broker that differ between a single node and a node of a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from siltmq.broker.catalog import Catalog
from siltmq.broker.group_settings import ConfigureGroup
from siltmq.broker.groups import GroupCoordinator
from siltmq.broker.holding import Holding
from siltmq.broker.housekeeping import Housekeeping
from siltmq.broker.journal import Appender
from siltmq.broker.leaders import Leaders
from siltmq.broker.lookup import Page, Query
from siltmq.broker.messages import Messages
from siltmq.broker.nodes import Nodes
from siltmq.broker.producer_ids import ProducerIds
from siltmq.broker.sending import Sender
from siltmq.broker.topics import Topics
from siltmq.broker.tracing import Tracer
from siltmq.broker.transactions import TransactionCoordinator
from siltmq.broker.transactions.hanging import Aborter
from siltmq.broker.work import WorkQueues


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
    catalog_writer: Callable[[], Appender]
    """Raises RefusedError unless this node leads the catalog."""
