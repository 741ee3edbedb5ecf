"""Figures for mqadmin's topicStatus, consumerProgress and statsAll."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.groups.offsets.bookmarks import MAX_PARTITIONS, Bookmark, Scope
from siltmq._broker.messages.reading import Want
from siltmq._broker.topics.topic import Topic
from siltmq._config.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import split_batches
from siltmq._rocketmq import names, rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command, Response
from siltmq._rocketmq.remoting.wire.fastjson import ObjectKey

Item = TypeVar("Item")
Result = TypeVar("Result")

_SPANS_MS = {"statsDay": DAY_MS, "statsHour": HOUR_MS, "statsMinute": MINUTE_MS}
_CALLS_AT_ONCE = 8
# The last offsets may be markers of Kafka's transactions.
_LOOK_BACK = 4


async def get_topic_stats(connection: Connection, request: Command) -> Response:
    core, routes = connection.core, connection.services.routes
    topic = core.topics.require(request.topic())
    partitions = _partitions(connection, topic)

    async def row(partition: int) -> tuple[ObjectKey, dict[str, int]]:
        start, end = await core.reader.bounds(topic, partition)
        time_ms = await _time_before(core, topic, partition, start, end)
        figures = {"lastUpdateTimestamp": time_ms, "maxOffset": end, "minOffset": start}
        return routes.message_queue(topic, partition), figures

    table = dict(await _for_each(partitions, row))
    rate = _per_second(await _count_since(core, topic, partitions, MINUTE_MS), MINUTE_MS)
    return Response.of_json({"offsetTable": table, "topicPutTps": rate})


async def get_consume_stats(connection: Connection, request: Command) -> Response:
    """Of all lanes, since tools ask only the broker of the group's retry topic."""
    core, services = connection.core, connection.services
    group, wire_topic = request.group(), request.text("topic", "")
    scope = Scope(request.topic() if wire_topic else None)
    is_shown = partial(rights.may_use, request.caller, Operation.DESCRIBE)
    standing = await core.bookmarks.of(group, scope)
    bookmarks = [each for each in standing.bookmarks if is_shown(each.topic)]
    pulled = await services.meters.pulled(group)
    is_online = bool(await core.pulling.members.of(group))

    async def row(mark: Bookmark) -> tuple[ObjectKey, dict[str, int]]:
        topic, start = core.topics.require(mark.topic), mark.start_offset
        offset = max(start, mark.offset or 0)
        handed_out = offset + (mark.leased or 0)
        if is_online:
            handed_out = max(handed_out, pulled.next_offsets.get((mark.topic, mark.partition), 0))
        return services.routes.message_queue(topic, mark.partition), {
            "brokerOffset": mark.end_offset,
            "consumerOffset": offset,
            "lastTimestamp": await _time_before(core, topic, mark.partition, start, offset),
            "pullOffset": handed_out,
        }

    table = dict(await _for_each(bookmarks, row))
    counts = pulled.last_minute.items()
    count = sum(n for topic, n in counts if scope.topic in (None, topic) and is_shown(topic))
    return Response.of_json({"consumeTps": _per_second(count, MINUTE_MS), "offsetTable": table})


async def get_topic_groups(connection: Connection, request: Command) -> Response:
    core, name = connection.core, request.topic()
    live = await core.pulling.members.groups()
    groups = {*await core.bookmarks.groups_in(name), *(g for g in live if name in live[g])}
    groups = {each for each in groups if request.caller.sees(Resource.GROUP, each)}
    return Response.of_json({"groupList": sorted(filter(None, map(names.wire_group, groups)))})


async def get_counts(connection: Connection, request: Command) -> Response:
    """Of this lane, since tools add up the brokers of a route."""
    core, caller, kind = connection.core, request.caller, request.text("statsName")
    wire_topic, _, wire_group = request.text("statsKey").partition("@")
    if kind not in ("TOPIC_PUT_NUMS", "GROUP_GET_NUMS"):
        why = "only TOPIC_PUT_NUMS and GROUP_GET_NUMS are counted; /metrics has more"
        raise RemotingError(ResponseCode.QUERY_NOT_FOUND, why)
    rights.require_topic(caller, Operation.DESCRIBE, name := rights.topic_of(caller, wire_topic))
    topic, counts = core.topics.require(name), {}
    for key, span_ms in _SPANS_MS.items():
        if kind == "TOPIC_PUT_NUMS":
            count = await _count_since(core, topic, _partitions(connection, topic), span_ms)
        else:
            group, meters = rights.group_of(caller, wire_group), connection.services.meters
            rights.require_group(caller, Operation.DESCRIBE, group)
            count = meters.pulled_here(group, topic.name, connection.lane, span_ms)
        counts[key] = {"sum": count, "tps": _per_second(count, span_ms)}
    return Response.of_json(counts)


def _partitions(connection: Connection, topic: Topic) -> list[int]:
    routes = connection.services.routes
    if (count := routes.queue_count(topic, connection.lane)) > MAX_PARTITIONS:
        why = f"these are {count:,} queues, and a reply has {MAX_PARTITIONS:,} at most"
        raise RefusedError(ErrorCode.INVALID_REQUEST, why)
    return routes.partitions_in(topic, connection.lane)


async def _count_since(
    core: BrokerCore, topic: Topic, partitions: Sequence[int], span_ms: int
) -> int:
    """By the messages that are kept, whichever protocol wrote them."""
    since_ms = core.clock() - span_ms

    async def count(partition: int) -> int:
        first = await core.reader.offset_at(topic, partition, since_ms)
        return (await core.reader.bounds(topic, partition)).end_offset - first

    return sum(await _for_each(partitions, count))


async def _time_before(core: BrokerCore, topic: Topic, partition: int, start: int, end: int) -> int:
    """Of the last message before `end`, or 0 if none is near."""
    for offset in reversed(range(max(start, end - _LOOK_BACK), end)):
        excerpt = await core.reader.read(topic, partition, Want(offset, 1, 0))
        for batch in split_batches(excerpt.batches):
            if (record := next(batch.records())).offset < end:
                return record.timestamp
    return 0


async def _for_each(
    items: Sequence[Item], work: Callable[[Item], Awaitable[Result]]
) -> list[Result]:
    results: list[Result] = []
    for first in range(0, len(items), _CALLS_AT_ONCE):
        results += await asyncio.gather(*map(work, items[first : first + _CALLS_AT_ONCE]))
    return results


def _per_second(count: int, span_ms: int) -> float:
    return count * SECOND_MS / span_ms
