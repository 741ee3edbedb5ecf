"""mqadmin's updateTopic and deleteTopic. Tools repeat them at each node, so they are idempotent."""

from collections.abc import Iterator, Mapping

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.scoped import delete_own_topic
from siltmq._broker.topics.topic import Topic
from siltmq._config.units import HOUR_MS
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq import names, rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.node.listing import visible_topics
from siltmq._rocketmq.remoting.requests.name_server import NEW_TOPICS, READ, WRITE, permission_of
from siltmq._rocketmq.remoting.wire import fastjson
from siltmq._rocketmq.remoting.wire.codes import invalid_parameter
from siltmq._rocketmq.remoting.wire.command import Command, Response

# Every topic takes every kind of message, and has RocketMQ's plain queues.
_MET_BY_ALL = {
    "message.type": ("NORMAL", "FIFO", "DELAY", "TRANSACTION", "MIXED", "UNSPECIFIED"),
    "queue.type": ("SimpleCQ",),
}
_MAX_HOUR_DIGITS = 9


async def update_topic(connection: Connection, request: Command) -> Response:
    core, caller, name = connection.core, request.caller, request.topic()
    count, permission = request.integer("writeQueueNums"), request.integer("perm")
    changes = _changes_of(request.text("attributes", ""))
    topic = core.topics.get(name)
    if (own_name := caller.strip(name)) == NEW_TOPICS:
        raise invalid_parameter(
            f"{NEW_TOPICS} is no topic; see auto.create.topics.enable, num.partitions"
        )
    if request.integer("readQueueNums") != count:
        raise invalid_parameter(
            "every queue is both read and written, so give both the same number"
        )
    if permission != (permission_of(topic) if topic else READ | WRITE):
        raise invalid_parameter("a topic's permission can't be changed: it is 6, and 4 for a view")
    if request.integer("topicSysFlag", 0):
        raise invalid_parameter("there are no unit topics")
    if not 0 < count < 1 << 31:
        raise invalid_parameter(f"a topic can't have {count} queues")
    if topic is None:
        rights.require_creation(caller, name)
        with caller.act("create topic", own_name):
            topic = await _create(core, name, count, _changed({}, changes))
    if count < topic.partition_count:
        why = "and taking some away would lose their messages"
        raise invalid_parameter(f"the topic has {topic.partition_count} queues, {why}")
    if is_changed := _changed(topic.overrides, changes) != topic.overrides:
        rights.require_topic(caller, Operation.ALTER_CONFIGS, name)
    if count > topic.partition_count:
        rights.require_topic(caller, Operation.ALTER, name)
        with caller.act("add partitions", own_name):
            await _grow(core, name, count)
    if is_changed:
        with caller.act("configure topic", own_name):
            await core.topics.configure(name, lambda old: _changed(old, changes))
    return Response()


async def delete_topic(connection: Connection, request: Command) -> Response:
    try:
        await delete_own_topic(connection.core, request.caller, request.topic())
    except RefusedError as refusal:
        if refusal.code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
            raise
    return Response()


async def get_topic_config(connection: Connection, request: Command) -> Response:
    topic = connection.core.topics.require(request.topic())
    count = connection.services.routes.queue_count(topic, connection.lane)
    return Response.of_json(_config_of(topic, count))


async def list_topic_configs(connection: Connection, request: Command) -> Response:
    def items() -> Iterator[bytes]:
        core = connection.core
        for topic in map(core.topics.get, visible_topics(core, request.caller)):
            config = _config_of(topic, topic.partition_count) if topic else None
            yield fastjson.dumps({config["topicName"]: config})[1:-1] if config else b""

    opening = b'{"topicConfigTable":{'
    return await connection.services.listings.reply(connection, opening, items, b"}}")


async def _create(core: BrokerCore, name: str, count: int, overrides: Mapping[str, str]) -> Topic:
    try:
        return await core.topics.create(name, count, None, overrides)
    except RefusedError as refusal:
        if refusal.code == ErrorCode.TOPIC_ALREADY_EXISTS and (topic := core.topics.get(name)):
            return topic
        raise


async def _grow(core: BrokerCore, name: str, count: int) -> None:
    try:
        await core.topics.grow(name, count)
    except RefusedError:
        if core.topics.require(name).partition_count != count:  # else another node was first
            raise


def _changes_of(attributes: str) -> dict[str, str | None]:
    """From `+key=value,-key` to our settings, with None for one to remove."""
    changes: dict[str, str | None] = {}
    for item in filter(None, attributes.split(",")):
        key, _, value = item[1:].partition("=")
        is_removed, is_added = item == f"-{key}", item.startswith("+")
        is_hours = value.isascii() and value.isdigit() and len(value) <= _MAX_HOUR_DIGITS
        if key == "reserve.time" and (is_removed or item == "+reserve.time=-1"):
            changes["retention.ms"] = None
        elif key == "reserve.time" and is_added and is_hours:
            changes["retention.ms"] = str(int(value) * HOUR_MS)
        elif item in ("+cleanup.policy=DELETE", "-cleanup.policy"):
            changes["cleanup.policy"] = None if is_removed else "delete"
        elif not (key in _MET_BY_ALL and (is_removed or (is_added and value in _MET_BY_ALL[key]))):
            served = "message.type, reserve.time in hours and cleanup.policy=DELETE"
            raise invalid_parameter(
                f"the attribute {item[:100]!r} is not supported; there are {served}"
            )
    return changes


def _changed(overrides: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**overrides, **changes}.items() if value is not None}


def _config_of(topic: Topic, queue_count: int) -> dict[str, object]:
    return {
        "attributes": {"message.type": "MIXED"},
        "order": False,
        "perm": permission_of(topic),
        "readQueueNums": queue_count,
        "topicFilterType": "SINGLE_TAG",
        "topicName": names.wire_topic(topic.name),
        "topicSysFlag": 0,
        "writeQueueNums": queue_count,
    }
