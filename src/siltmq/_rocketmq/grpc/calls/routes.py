"""QueryRoute and QueryAssignment. A queue is a partition, and any node can serve it."""

import ipaddress
from collections.abc import Iterable

from siltmq._broker.topics.topic import Topic
from siltmq._config import Address
from siltmq._rocketmq import names, rights
from siltmq._rocketmq.creation import auto_create
from siltmq._rocketmq.grpc.messages import parts
from siltmq._rocketmq.grpc.messages.enums import AddressScheme, MessageType, Permission
from siltmq._rocketmq.grpc.messages.service import (
    QueryAssignmentRequest,
    QueryAssignmentResponse,
    QueryRouteRequest,
    QueryRouteResponse,
)
from siltmq._rocketmq.grpc.peer import Call
from siltmq._rocketmq.grpc.status import OK

MAX_QUEUES = 1024
"""In a route. Sends and receives reach the others all the same."""

_STANDBYS = 2
_ANY_QUEUE = -1
_TYPES: list[int] = [
    MessageType.NORMAL,
    MessageType.FIFO,
    MessageType.DELAY,
    MessageType.TRANSACTION,
]


async def query_route(call: Call, request: QueryRouteRequest) -> QueryRouteResponse:
    name = rights.topic_of(call.caller, request.topic.name)
    # A dead-letter topic that was made here would forget its letters like any other topic.
    if call.caller.strip(name).startswith(names.GROUP_TOPIC_PREFIXES):
        topic = call.core.topics.require(name)
    else:
        topic = await auto_create(call.core, call.caller, name)
    brokers = _brokers_of(call, topic, request.endpoints)
    queues = [_queue(request.topic, *each) for each in enumerate(brokers)]
    return QueryRouteResponse(status=OK, message_queues=queues)


async def query_assignment(call: Call, request: QueryAssignmentRequest) -> QueryAssignmentResponse:
    """A receive takes from all partitions, so a consumer needs only one for each node."""
    topic = call.core.topics.require(rights.topic_of(call.caller, request.topic.name))
    brokers = {each.name: each for each in _brokers_of(call, topic, request.endpoints)}
    queues = (_queue(request.topic, _ANY_QUEUE, brokers[name]) for name in sorted(brokers))
    assignments = [parts.Assignment(message_queue=each) for each in queues]
    return QueryAssignmentResponse(status=OK, assignments=assignments)


def _queue(resource: parts.Resource, queue_id: int, broker: parts.Broker) -> parts.MessageQueue:
    # Even for a view: without a writable queue, a producer fails with no word of why.
    return parts.MessageQueue(
        topic=parts.echo(resource),
        id=queue_id,
        permission=Permission.READ_WRITE,
        broker=broker,
        accept_message_types=_TYPES,
    )


def _brokers_of(call: Call, topic: Topic, asked: parts.Endpoints) -> list[parts.Broker]:
    """By partition. This node stands in for a leader that is missing, or has this port off."""
    core, queues = call.core, range(min(topic.partition_count, MAX_QUEUES))
    own = core.settings.advertised_rocketmq_grpc or call.peer.local
    if core.member is None:
        endpoints = _endpoints([_as_reached(call, asked) if own.is_wildcard else own])
        return [parts.Broker(name=f"siltmq-{core.node_id}", endpoints=endpoints)] * len(queues)
    addresses = {node.id: node.rocketmq_grpc for node in core.nodes.alive() if node.rocketmq_grpc}
    addresses[core.node_id] = own
    leaders = [core.leaders.node_of(topic.shard_id(partition)) for partition in queues]
    serving = [node if node in addresses else core.node_id for node in leaders]
    brokers = {
        node: parts.Broker(name=f"siltmq-{node}", endpoints=_endpoints(_in_turn(addresses, node)))
        for node in set(serving)
    }
    return [brokers[node] for node in serving]


def _as_reached(call: Call, asked: parts.Endpoints) -> Address:
    """The client knows best, since there may be a proxy or a mapped port in between."""
    if len(asked.addresses) == 1:
        host, port = asked.addresses[0].host, asked.addresses[0].port
        if 0 < len(host) <= 255 and 0 < port < 1 << 16:
            return Address(host, port)
    return call.peer.local


def _in_turn(addresses: dict[int, Address], first: int) -> Iterable[Address]:
    return (addresses[node] for node in sorted(addresses, key=lambda node: (node < first, node)))


def _endpoints(addresses: Iterable[Address]) -> parts.Endpoints:
    """The first, and some that gRPC tries if it fails. Clients allow several only as IPs."""
    first, *others = addresses
    scheme = _scheme_of(first.host)
    alike = [
        each for each in others if _scheme_of(each.host) == scheme != AddressScheme.DOMAIN_NAME
    ]
    listed = [parts.Address(host=host, port=port) for host, port in [first, *alike[:_STANDBYS]]]
    return parts.Endpoints(scheme=scheme, addresses=listed)


def _scheme_of(host: str) -> AddressScheme:
    try:
        version = ipaddress.ip_address(host.strip("[]")).version
    except ValueError:
        return AddressScheme.DOMAIN_NAME
    return AddressScheme.IPv4 if version == 4 else AddressScheme.IPv6
