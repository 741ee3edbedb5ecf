"""Broker names, queue ids and addresses: partitions as classic clients know them."""

import ipaddress
import re
from typing import NamedTuple

from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.topic import Topic
from siltmq._config import Address
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq import names
from siltmq._rocketmq.remoting.node.lanes import GUESSED, Lane, Layout, port_of
from siltmq._rocketmq.remoting.wire.fastjson import ObjectKey

CLUSTER_NAME = "DefaultCluster"
"""RocketMQ's default, which scripts give to mqadmin."""
SINGLE_BROKER = "siltmq"
_GUESSED_BROKER = "new-topics"
_SHARD_NAME = re.compile(r"shard-([0-9]{1,10})")
_MAX_LAYOUTS = 256


class Stop(NamedTuple):
    """A line of a route: so many queues under one broker name."""

    broker_name: str
    address: Address
    queue_count: int


class Routes:
    """`reached_host` is where the client has connected, and stands in for a wildcard."""

    def __init__(self, core: BrokerCore) -> None:
        self._core = core
        self._lane_count = core.settings.rocketmq_lanes if core.member else 0
        own = core.settings.advertised_rocketmq
        self._has_host_name = own is not None and not _is_ip_address(own.host)
        # By shape, which most topics share, so that an idle topic costs nothing.
        self._layouts: dict[bytes, Layout] = {}

    def partition_of(
        self, topic: Topic, lane: Lane, queue_id: int, broker_name: str | None = None
    ) -> int:
        """Raises RefusedError if there is no such queue, or if the name is another lane's."""
        partition: int | None
        if lane is None and broker_name and self._lane_count:
            # A tool that has no address for a name asks the name server.
            named = _SHARD_NAME.fullmatch(broker_name)
            lane = int(named[1]) % self._lane_count if named else None
        if lane is None:
            partition = queue_id if 0 <= queue_id < len(topic.route) else None
        elif lane == GUESSED:
            partition = self._in_route_order(topic, queue_id)
        else:
            layout = self._layout_of(topic)
            partition = layout.partition_of(lane, queue_id)
            if partition is not None and broker_name:
                partition = partition if broker_name == _name_of(layout, lane) else None
        if partition is None:
            why = f"the topic has no queue {queue_id} at {broker_name or 'this address'}"
            raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, why)
        return partition

    def queue_of(self, topic: Topic, partition: int) -> tuple[str, int]:
        """The broker name and the queue id."""
        if not self._lane_count:
            return SINGLE_BROKER, partition
        layout, lane = self._layout_of(topic), topic.shard_id(partition) % self._lane_count
        return _name_of(layout, lane), layout.queue_id_of(lane, partition)

    def message_queue(self, topic: Topic, partition: int) -> ObjectKey:
        """As a key of a reply's table."""
        name, queue_id = self.queue_of(topic, partition)
        return ObjectKey(brokerName=name, queueId=queue_id, topic=names.wire_topic(topic.name))

    def queue_count(self, topic: Topic, lane: Lane) -> int:
        if lane is None or lane == GUESSED:
            return topic.partition_count
        return self._layout_of(topic).size_of(lane)

    def partitions_in(self, topic: Topic, lane: Lane) -> list[int]:
        if lane is None or lane == GUESSED:
            return list(range(topic.partition_count))
        count = self._lane_count
        return [n for n, shard_id in enumerate(topic.shard_ids()) if shard_id % count == lane]

    def is_in_lane(self, topic: Topic, partition: int, lane: Lane) -> bool:
        return lane in (None, GUESSED) or topic.shard_id(partition) % self._lane_count == lane

    def stops_of(self, topic: Topic, reached_host: str) -> list[Stop]:
        """All queues, even without a leader: a gap would move keys and consumers to other ones."""
        if not self._lane_count:
            return [Stop(SINGLE_BROKER, self.own_address(reached_host), topic.partition_count)]
        layout, nodes = self._layout_of(topic), self._serving_nodes()
        return sorted(
            Stop(
                _name_of(layout, lane),
                self._address_of(shard_id, lane, nodes),
                layout.size_of(lane),
            )
            for lane, shard_id in layout.first_shards.items()
        )

    def stop_for_new_topics(self, queue_count: int, reached_host: str) -> Stop:
        if not self._lane_count:
            return Stop(SINGLE_BROKER, self.own_address(reached_host), queue_count)
        return Stop(_GUESSED_BROKER, self.own_address(reached_host, GUESSED), queue_count)

    def brokers(self, reached_host: str) -> dict[str, Address]:
        """The main ports of the nodes, for tools."""
        if not self._lane_count:
            return {SINGLE_BROKER: self.own_address(reached_host)}
        return {f"node-{node_id}": address for node_id, address in self._serving_nodes().items()}

    def shard_names(self) -> list[str]:
        """All that a topic's route may have, other than those of `brokers`."""
        return [f"shard-{each}" for each in self._core.catalog.shards] if self._lane_count else []

    def is_first_stop(self, topic: Topic, lane: Lane) -> bool:
        """Tools call each broker of a route, and some work is best done once."""
        if lane is None or lane == GUESSED:
            return True
        return lane == _lanes_in_route_order(self._layout_of(topic))[0]

    @property
    def own_name(self) -> str:
        return f"node-{self._core.node_id}" if self._lane_count else SINGLE_BROKER

    def own_address(self, reached_host: str, lane: Lane = None) -> Address:
        address = self._core.settings.advertised_rocketmq
        assert address
        host = reached_host if address.is_wildcard else address.host
        return Address(host, port_of(address.port, lane))

    def store_address(self, reached_host: str) -> Address:
        """For a message's id and record, which have room only for an IP address."""
        address = self.own_address(reached_host)
        return address._replace(host=reached_host) if self._has_host_name else address

    def _serving_nodes(self) -> dict[int, Address]:
        """At a node with another number of lanes, our queue ids would mean other partitions."""
        found = {
            node.id: node.rocketmq
            for node in self._core.nodes.alive()
            if node.rocketmq and node.rocketmq_lanes == self._lane_count
        }
        return found or {self._core.node_id: self.own_address("")}

    def _address_of(self, shard_id: int, lane: int, nodes: dict[int, Address]) -> Address:
        """The leader's, or else that of a node which passes requests on."""
        leader = self._core.leaders.node_of(shard_id)
        host, port = nodes.get(leader) or list(nodes.values())[shard_id % len(nodes)]
        return Address(host, port_of(port, lane))

    def _in_route_order(self, topic: Topic, index: int) -> int | None:
        """So a key stays in its queue when the client replaces its guess by the real route."""
        layout = self._layout_of(topic)
        for lane in _lanes_in_route_order(layout):
            if index < layout.size_of(lane):
                return layout.partition_of(lane, index)
            index -= layout.size_of(lane)
        return None

    def _layout_of(self, topic: Topic) -> Layout:
        shape = topic.route.shape
        layout = self._layouts.get(shape)
        if layout is None:
            if len(self._layouts) >= _MAX_LAYOUTS:
                del self._layouts[next(iter(self._layouts))]
            layout = self._layouts[shape] = Layout(topic.extents, self._lane_count)
        return layout


def _name_of(layout: Layout, lane: int) -> str:
    return f"shard-{layout.first_shards[lane]}"


def _lanes_in_route_order(layout: Layout) -> list[int]:
    """Java's client sorts a route by name."""
    return sorted(layout.first_shards, key=lambda lane: _name_of(layout, lane))


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
