"""The locks by which orderly consumers keep each other out of their queues."""

from contextlib import suppress
from typing import Any

from siltmq._broker.access.caller import Operation
from siltmq._broker.work.places import place_of
from siltmq._errors import RefusedError
from siltmq._rocketmq import rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import invalid_parameter
from siltmq._rocketmq.remoting.wire.command import Command, Response
from siltmq._rocketmq.remoting.wire.json_parts import objects_in, text_in

_MAX_QUEUES = 32_768


async def lock(connection: Connection, request: Command) -> Response:
    group, client_id, queues = _read(connection, request)
    granted = await connection.core.pulling.locks.lock(group, client_id, list(queues))
    return Response.of_json({"lockOKMQSet": [queues[each] for each in granted]})


async def unlock(connection: Connection, request: Command) -> Response:
    group, client_id, queues = _read(connection, request)
    await connection.core.pulling.locks.unlock(group, client_id, list(queues))
    return Response()


def _read(connection: Connection, request: Command) -> tuple[str, str, dict[int, dict[str, Any]]]:
    """The group, the client, and by their ids the queues that it may read, as it names them."""
    body, caller, queues = request.json(), request.caller, {}
    group = rights.group_of(caller, text_in(body, "consumerGroup"))
    rights.require_group(caller, Operation.READ, group)
    client_id = text_in(body, "clientId")
    for each in objects_in(body, "mqSet", _MAX_QUEUES):
        wire_topic, broker_name = text_in(each, "topic"), text_in(each, "brokerName", "")
        if type(queue_id := each.get("queueId")) is not int:
            raise invalid_parameter("queueId must be a whole number")
        with suppress(RefusedError):
            rights.require_topic(
                caller, Operation.READ, name := rights.topic_of(caller, wire_topic)
            )
            topic = connection.core.topics.require(name)
            routes = connection.services.routes
            partition = routes.partition_of(topic, connection.lane, queue_id, broker_name)
            named = {"brokerName": broker_name, "queueId": queue_id, "topic": wire_topic}
            queues[place_of(topic, partition).queue] = named
    return group, client_id, queues
