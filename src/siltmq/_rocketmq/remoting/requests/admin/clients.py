"""mqadmin's questions about connected clients, and those that it has passed on to one."""

from siltmq._broker.access.caller import Operation
from siltmq._broker.pulling import Member
from siltmq._config import Address
from siltmq._rocketmq import finding, ids, names, rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire import records
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command, Fields, Response


async def get_consumers(connection: Connection, request: Command) -> Response:
    members = await _members_of(connection, request.group())
    subscriptions = {}
    for member in members:
        for name, (language, text, version) in member.subscriptions.items():
            if not rights.may_use(request.caller, Operation.DESCRIBE, name):
                continue
            is_sql, wire_topic = language == "sql", names.wire_topic(name)
            tags = [] if is_sql or text == "*" else [tag.strip() for tag in text.split("||")]
            subscriptions[wire_topic] = {
                "expressionType": "SQL92" if is_sql else "TAG",
                "subString": text,
                "subVersion": version,
                "tagsSet": list(filter(None, tags)),
                "topic": wire_topic,
            }
    clients = [
        _client(each.client_id, Address(each.host, each.port), each.language, each.version)
        for each in members
    ]
    return Response.of_json(
        {
            "connectionSet": clients,
            "consumeFromWhere": members[0].start or None,
            "consumeType": "CONSUME_PASSIVELY" if members[0].is_push else "CONSUME_ACTIVELY",
            "messageModel": "BROADCASTING" if members[0].is_broadcast else "CLUSTERING",
            "subscriptionTable": subscriptions,
        }
    )


async def get_producers(connection: Connection, request: Command) -> Response:
    """Those at this node. A producer connects to all brokers of its topics' routes."""
    found = connection.services.producers.connections(request.group("producerGroup"))
    by_id = {each.client_id or each.peer: each for each in found}
    if not by_id:
        raise RemotingError(ResponseCode.SYSTEM_ERROR, "no producer of that group is connected")
    clients = [_client(c.client_id, c.peer, c.language, c.version) for c in by_id.values()]
    return Response.of_json({"connectionSet": clients})


async def get_running_info(connection: Connection, request: Command) -> Response:
    return await _pass_on(connection, request, {"jstackEnable": request.boolean("jstackEnable")})


async def consume_directly(connection: Connection, request: Command) -> Response:
    routes, message_id = connection.services.routes, request.text("msgId")
    core, caller, physical = connection.core, request.caller, ids.physical_offset_in(message_id)
    found = None if physical is None else await finding.message_at(core, caller, physical)
    if found is None:
        raise RemotingError(ResponseCode.QUERY_NOT_FOUND, "no message has that offset id")
    topic, partition, offset, record = found[:4]
    broker_name, queue_id = routes.queue_of(topic, partition)
    source = records.Source.of(topic, partition, queue_id, connection.store_host)
    body = records.encode_message(source, offset, source.message(offset, record))
    fields = {"brokerName": broker_name, "msgId": message_id, "topic": source.wire_topic}
    core.limits.note_fetched(caller, len(body), 1)
    with caller.act("consume directly", caller.strip(request.group()), message=message_id):
        return await _pass_on(connection, request, fields, body)


async def _pass_on(
    connection: Connection, request: Command, fields: Fields, body: bytes = b""
) -> Response:
    wire_group, client_id = request.text("consumerGroup"), request.text("clientId")
    group = request.group()
    fields = {**fields, "clientId": client_id, "consumerGroup": wire_group}
    for member in await _members_of(connection, group):
        if member.client_id == client_id:
            told = await connection.services.consumers.ask(
                group, member, request.code, fields, body
            )
            return Response({}, told.body, told.code, told.remark)
    raise RemotingError(ResponseCode.CONSUMER_NOT_ONLINE, "the group has no consumer of that id")


async def _members_of(connection: Connection, group: str) -> list[Member]:
    if members := await connection.core.pulling.members.of(group):
        return members
    raise RemotingError(ResponseCode.CONSUMER_NOT_ONLINE, "the group has no classic consumer")


def _client(client_id: str, address: Address, language: str, version: int) -> dict[str, object]:
    return {
        "clientAddr": str(address),
        "clientId": client_id,
        "language": language,
        "version": version,
    }
