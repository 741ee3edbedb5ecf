"""What a name server answers: routes, brokers and the list of topics."""

from siltmq.broker.topic import Topic
from siltmq.config import Address
from siltmq.errors import RefusedError
from siltmq.rocketmq import creation, names
from siltmq.rocketmq.remoting.codes import RemotingError, ResponseCode
from siltmq.rocketmq.remoting.command import Command, Response
from siltmq.rocketmq.remoting.connection import Connection
from siltmq.rocketmq.remoting.routes import CLUSTER_NAME, Stop

NEW_TOPICS = "TBW102"
"""Its route tells a client where to send for a topic that has none."""
_CLIENT_TRACES = "RMQ_SYS_TRACE_TOPIC"
INHERIT, WRITE, READ = 1, 2, 4
_MASTER = 0


async def get_route(connection: Connection, request: Command) -> Response:
    wire_name, routes = request.text("topic"), connection.services.routes
    settings, host = connection.core.settings, connection.local.host
    if wire_name == NEW_TOPICS and settings.auto_create_topics_enable:
        stop = routes.stop_for_new_topics(creation.most_new_queues(settings), host)
        return _route([stop], READ | WRITE | INHERIT)
    topic = await _find(connection, wire_name)
    if topic is None:
        raise RemotingError(ResponseCode.TOPIC_NOT_EXIST, f"there is no topic {wire_name[:255]}")
    return _route(routes.stops_of(topic, host), permission_of(topic))


def permission_of(topic: Topic) -> int:
    return READ if topic.route.is_closed else READ | WRITE


async def _find(connection: Connection, wire_name: str) -> Topic | None:
    try:
        name = names.topic_of(wire_name)
    except RefusedError:
        return None
    if wire_name == _CLIENT_TRACES and connection.core.settings.auto_create_topics_enable:
        return await creation.auto_create(connection.core, name)
    return connection.core.topics.get(name)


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
