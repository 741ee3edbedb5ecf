"""mqadmin's resetOffsetByTime and skipAccumulatedMessage, for groups of any kind."""

from siltmq._broker.groups.offsets.bookmarks import SHARE, Bookmark, Scope, missing_group
from siltmq._broker.groups.offsets.resetting import Target
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire import fastjson
from siltmq._rocketmq.remoting.wire.codes import RequestCode
from siltmq._rocketmq.remoting.wire.command import Command, Fields, Response


async def reset_offsets(connection: Connection, request: Command) -> Response:
    caller = request.caller
    group, topic = caller.strip(request.group("group")), caller.strip(request.topic())
    with caller.act("reset offsets", group, topic=topic):
        return await _reset(connection, request)


async def _reset(connection: Connection, request: Command) -> Response:
    """A route's first broker resets all queues, since Java's client pauses 10 s at each notice."""
    core, routes = connection.core, connection.services.routes
    wire_topic, wire_group = request.text("topic"), request.text("group")
    topic, group = core.topics.require(request.topic()), request.group("group")
    if (queue_id := request.integer("queueId", -1)) >= 0:
        scope = Scope(topic.name, [routes.partition_of(topic, connection.lane, queue_id)])
    elif routes.is_first_stop(topic, connection.lane):
        scope = Scope(topic.name)
    else:
        return Response.of_json({"offsetTable": {}})

    target = _target_of(request)
    standing = await core.bookmarks.of(
        group, scope, target.number if target.kind == "time" else None
    )
    members = await core.pulling.members.of(group)
    if not (standing.type or members or group in core.catalog.group_overrides):
        raise missing_group(wire_group)
    if (standing.members and not members) or not all(member.is_push for member in members):
        why = "only classic push consumers take a reset while they run; stop the group's first"
        raise RefusedError(ErrorCode.NON_EMPTY_GROUP, why)

    may_skip = request.boolean("isForce") or queue_id >= 0
    offsets = {each.partition: _new_offset(each, target, may_skip) for each in standing.bookmarks}
    if standing.type == SHARE:
        await core.work.reset(group, topic.name, offsets)
    elif not (members and all(member.is_broadcast for member in members)):
        places = {(topic.name, partition): offset for partition, offset in offsets.items()}
        await core.pulling.positions.store(group, places)

    table = {routes.message_queue(topic, index): offset for index, offset in offsets.items()}
    body = fastjson.dumps({"offsetTable": table})
    time_ms = request.integer("timestamp")
    fields: Fields = {
        "group": wire_group,
        "isForce": may_skip,
        "timestamp": time_ms,
        "topic": wire_topic,
    }
    for member in members:
        code = RequestCode.RESET_CONSUMER_CLIENT_OFFSET
        await connection.services.consumers.notify(group, member, code, fields, body)
    return Response(body=body)


def _target_of(request: Command) -> Target:
    if (offset := request.integer("offset", -1)) >= 0:
        return Target("offset", offset)
    time_ms = request.integer("timestamp")
    return Target("end") if time_ms < 0 else Target("time", time_ms)


def _new_offset(mark: Bookmark, target: Target, may_skip: bool) -> int:
    if target.kind == "offset" and not mark.start_offset <= target.number <= mark.end_offset:
        why = f"the queue's offsets are {mark.start_offset} to {mark.end_offset}"
        raise RefusedError(ErrorCode.OFFSET_OUT_OF_RANGE, why)
    offset = target.offset_in(mark)
    return offset if may_skip or mark.offset is None else min(offset, mark.offset)
