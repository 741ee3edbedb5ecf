"""What a name server answers: routes, brokers and the list of topics."""

from collections.abc import Iterator

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.topics.topic import Topic
from siltmq._config import Address
from siltmq._errors import RefusedError
from siltmq._rocketmq import creation, names, rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.node.listing import visible_topics
from siltmq._rocketmq.remoting.node.routes import CLUSTER_NAME, Stop
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command, Response

NEW_TOPICS = "TBW102"
"""Its route tells a client where to send for a topic that has none."""
_CLIENT_TRACES = "RMQ_SYS_TRACE_TOPIC"
_ORDER_NAMESPACE = "ORDER_TOPIC_CONFIG"
INHERIT, WRITE, READ = 1, 2, 4
_MASTER = 0


async def get_route(connection: Connection, request: Command) -> Response:
    wire_name, routes = request.text("topic"), connection.services.routes
    settings, host = connection.core.settings, connection.local.host
    if wire_name == NEW_TOPICS and settings.auto_create_topics_enable:
        stop = routes.stop_for_new_topics(creation.most_new_queues(settings), host)
        return _route([stop], READ | WRITE | INHERIT)
    topic = await _find(connection, request.caller, wire_name)
    if topic:
        return _route(routes.stops_of(topic, host), permission_of(topic))
    if _is_retry_topic(wire_name):
        # Consumers ask before the heartbeat that makes it, and tools find any group by it.
        return _route([routes.stop_for_new_topics(1, host)], READ | WRITE)
    if wire_name == CLUSTER_NAME:  # tools find the brokers by it
        return _route([Stop(*broker, 1) for broker in routes.brokers(host).items()], READ)
    raise RemotingError(ResponseCode.TOPIC_NOT_EXIST, f"there is no topic {wire_name[:255]}")


async def get_cluster_info(connection: Connection, request: Command) -> Response:
    """Tools find a topic's cluster by the names in its route, and call only what has an address."""
    routes = connection.services.routes
    brokers = routes.brokers(connection.local.host)
    return Response.of_json(
        {
            "brokerAddrTable": {name: _broker(name, address) for name, address in brokers.items()},
            "clusterAddrTable": {CLUSTER_NAME: [*brokers, *routes.shard_names()]},
        }
    )


async def list_topics(connection: Connection, request: Command) -> Response:
    def items() -> Iterator[bytes]:
        if request.text("cluster", CLUSTER_NAME) == CLUSTER_NAME:
            for name in visible_topics(connection.core, request.caller):
                yield f'"{names.wire_topic(name)}"'.encode() if name else b""

    return await connection.services.listings.reply(connection, b'{"topicList":[', items, b"]}")


async def get_order(connection: Connection, request: Command) -> Response:
    """An "ordered" topic keeps all queues in its route while a broker is down, as all ours do."""
    topic = None
    if request.text("namespace") == _ORDER_NAMESPACE:
        rights.require_topic(request.caller, Operation.DESCRIBE, name := request.topic("key"))
        topic = connection.core.topics.get(name)
    if topic is None:
        raise RemotingError(ResponseCode.QUERY_NOT_FOUND, "there is no such key")
    stops = connection.services.routes.stops_of(topic, connection.local.host)
    return Response({"value": ";".join(f"{s.broker_name}:{s.queue_count}" for s in stops)})


async def change_order(connection: Connection, request: Command) -> Response:
    if request.text("namespace") != _ORDER_NAMESPACE:
        raise RemotingError(ResponseCode.ILLEGAL_OPERATION, "siltmq keeps no keys and values")
    return Response()


async def forget_route(connection: Connection, request: Command) -> Response:
    """A route goes with its topic, which tools delete at the broker first."""
    return Response()


def permission_of(topic: Topic) -> int:
    return READ if topic.route.is_closed else READ | WRITE


async def _find(connection: Connection, caller: Caller, wire_name: str) -> Topic | None:
    try:
        name = rights.topic_of(caller, wire_name)
    except RefusedError:
        return None
    if wire_name == CLUSTER_NAME and not rights.may_use(caller, Operation.DESCRIBE, name):
        return None
    rights.require_topic(caller, Operation.DESCRIBE, name)
    if wire_name == _CLIENT_TRACES and connection.core.settings.auto_create_topics_enable:
        return await creation.auto_create(connection.core, caller, name)
    return connection.core.topics.get(name)


def _is_retry_topic(wire_name: str) -> bool:
    try:
        names.group_of(wire_name.removeprefix(names.WIRE_RETRY_PREFIX))
    except RefusedError:
        return False
    return wire_name.startswith(names.WIRE_RETRY_PREFIX)


def _route(stops: list[Stop], permission: int) -> Response:
    queues = [
        {
            "brokerName": stop.broker_name,
            "perm": permission,
            "readQueueNums": stop.queue_count,
            "topicSysFlag": 0,
            "writeQueueNums": stop.queue_count,
        }
        for stop in stops
    ]
    brokers = [_broker(stop.broker_name, stop.address) for stop in stops]
    return Response.of_json({"brokerDatas": brokers, "filterServerTable": {}, "queueDatas": queues})


def _broker(name: str, address: Address) -> dict[str, object]:
    return {"brokerAddrs": {_MASTER: str(address)}, "brokerName": name, "cluster": CLUSTER_NAME}
