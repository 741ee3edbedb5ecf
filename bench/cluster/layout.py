"""Which nodes of a cluster lead and hold the partitions of its topics."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from bench.errors import BenchError
from tests.support.wire import WireClient


class Partition(NamedTuple):
    leader: int
    replicas: Sequence[int]
    in_sync: Sequence[int]


@dataclass(frozen=True)
class Layout:
    """As one node sees it."""

    nodes: Sequence[int]
    partitions: Sequence[Partition]

    @classmethod
    def ask(cls, address: str) -> Self:
        with WireClient(address) as client:
            reply = client.ask("metadata", 9, topics=None)
        partitions = [
            Partition(each.leader_id, each.replica_nodes, each.isr_nodes)
            for topic in reply.topics
            if not topic.is_internal
            for each in topic.partitions
        ]
        return cls([broker.node_id for broker in reply.brokers], partitions)

    def is_in_sync(self, nodes: Sequence[int]) -> bool:
        """Each of them holds all of every partition."""
        return bool(self.partitions) and all(
            set(each.in_sync) == set(nodes) for each in self.partitions
        )

    def has_preferred_leaders(self) -> bool:
        return all(each.leader == each.replicas[0] for each in self.partitions)

    def does_without(self, node: int) -> bool:
        """Every partition has another leader, which no longer waits for it."""
        return bool(self.partitions) and all(
            each.leader in each.in_sync and node not in each.in_sync for each in self.partitions
        )

    def busiest_leader(self, *, spared: int) -> int:
        led = Counter(each.leader for each in self.partitions if each.leader != spared)
        if not led:
            raise BenchError(f"node {spared} leads every partition, and the consensus too")
        return led.most_common(1)[0][0]
