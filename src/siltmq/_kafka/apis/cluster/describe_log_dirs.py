"""DescribeLogDirs: the data directories, and how much of each the partitions take."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from struct import Struct
from typing import Annotated

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.scoped import own_topics, own_totals
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import (
    Encoded,
    Int32,
    Int64,
    Name,
    Since,
    encode_count,
    encode_in_pieces,
    encode_name,
)
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import Rule, on_cluster

_FLEXIBLE_FROM = 2
_PARTITION = Struct(">iq9x")  # a `ResponsePartition` with no lag
_TOPIC_BYTES = 8
_UNKNOWN = -1
_PARTITIONS_PER_TURN = 500


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    topic: Name
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Request:
    topics: list[RequestTopic] | None


@dataclass(slots=True)
class ResponsePartition:
    partition_index: Int32
    partition_size: Int64
    offset_lag: Int64 = 0
    is_future_key: bool = False


@dataclass(slots=True)
class ResponseTopic:
    name: Name
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class Directory:
    error_code: ErrorCode = ErrorCode.NONE
    log_dir: str
    topics: list[ResponseTopic] | Encoded
    total_bytes: Annotated[Int64, Since(4)]
    usable_bytes: Annotated[Int64, Since(4)]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: Annotated[ErrorCode, Since(3)] = ErrorCode.NONE
    results: list[Directory] | Encoded


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(error_code=why.code, results=[])


@api(
    35,
    "DescribeLogDirs",
    versions=(1, 4),
    flexible_from=_FLEXIBLE_FROM,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_cluster(Operation.DESCRIBE)]),
    refuse=_refuse_all,
    in_pieces=True,
)
async def describe_log_dirs(context: Context, request: Request, version: int) -> Response:
    broker, flexible = context.broker, version >= _FLEXIBLE_FROM
    if request.topics is None:
        totals = await own_totals(broker, context.caller)
        size = totals.name_bytes + totals.topics * _TOPIC_BYTES
        await context.budget.reserve_reply(size + totals.partitions * _PARTITION.size)
    # How full a disk is tells how much the other tenants store.
    shows_space = context.caller.may_on_broker(Operation.DESCRIBE)
    topics = await _topics_by_path(context, request.topics, flexible)
    results, pieces = broker.partitions.directories(), []
    for usage in results:
        directory = Directory(
            error_code=ErrorCode.NONE if usage.online else ErrorCode.KAFKA_STORAGE_ERROR,
            log_dir=str(usage.path),
            topics=topics[usage.path].finish(),
            total_bytes=usage.total_bytes if shows_space else _UNKNOWN,
            usable_bytes=usage.usable_bytes if shows_space else _UNKNOWN,
        )
        pieces += encode_in_pieces(directory, version, flexible)
    return Response(results=Encoded(len(results), pieces))


async def _topics_by_path(
    context: Context, asked: list[RequestTopic] | None, flexible: bool
) -> dict[Path | None, LongArray]:
    """Each element is a `ResponseTopic`, packed here since there may be a million."""
    topics: dict[Path | None, LongArray] = defaultdict(LongArray)
    end, steps = b"\0" if flexible else b"", count(1)
    for topic, partitions in _asked_for(context.broker, context.caller, asked):
        rows: dict[Path | None, list[bytes]] = {}
        for partition in partitions:
            path, size_bytes = context.broker.partitions.placement(topic, partition)
            rows.setdefault(path, []).append(_PARTITION.pack(partition, size_bytes) + end)
            if next(steps) % _PARTITIONS_PER_TURN == 0:
                await asyncio.sleep(0)
        for path, placed in rows.items():
            head = encode_name(topic.name, flexible) + encode_count(len(placed), flexible)
            topics[path].add(head, b"".join(placed) + end)
    return topics


def _asked_for(
    broker: BrokerCore, caller: Caller, asked: list[RequestTopic] | None
) -> Iterator[tuple[Topic, Iterable[int]]]:
    """The partitions that exist among those asked for, each once. None asks for all."""
    if asked is None:
        yield from ((topic, range(topic.partition_count)) for topic in own_topics(broker, caller))
        return
    indexes_by_name: dict[str, set[int]] = defaultdict(set)
    for each in asked:
        indexes_by_name[each.topic].update(each.partitions)
    for name, indexes in indexes_by_name.items():
        if topic := broker.topics.get(name):
            yield topic, sorted(index for index in indexes if 0 <= index < topic.partition_count)


API = describe_log_dirs
