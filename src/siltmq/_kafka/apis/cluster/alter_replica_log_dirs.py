"""AlterReplicaLogDirs: a shard stays in its data directory, so only that one is accepted."""

import logging
from collections import defaultdict
from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.partitions import DirectoryUsage
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name
from siltmq._kafka.rights import Rule, on_broker
from siltmq._loop.turns import Turns

log = logging.getLogger(__name__)

_PARTITIONS_PER_TURN = 500


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    name: Name
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Directory:
    path: str
    topics: list[RequestTopic]


@dataclass(slots=True)
class Request:
    dirs: list[Directory]


@dataclass(slots=True)
class PartitionResult:
    partition_index: Int32
    error_code: ErrorCode


@dataclass(slots=True)
class TopicResult:
    topic_name: Name
    partitions: list[PartitionResult]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results: list[TopicResult]


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    topics = (topic for directory in request.dirs for topic in directory.topics)
    return Response(
        results=[
            TopicResult(each.name, [PartitionResult(index, why.code) for index in each.partitions])
            for each in topics
        ]
    )


@api(
    34,
    "AlterReplicaLogDirs",
    versions=(1, 2),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_broker(Operation.ALTER)]),
    refuse=_refuse_all,
)
async def alter_replica_log_dirs(context: Context, request: Request, version: int) -> Response:
    broker, turns, was_refused = context.broker, Turns(_PARTITIONS_PER_TURN), False
    known = {str(each.path): each for each in broker.partitions.directories()}
    results: dict[str, dict[int, PartitionResult]] = defaultdict(dict)
    for directory in request.dirs:
        for topic in directory.topics:
            for index in topic.partitions:
                code = _outcome(broker, topic.name, index, known.get(directory.path))
                results[topic.name][index] = PartitionResult(index, code)
                was_refused |= code == ErrorCode.POLICY_VIOLATION
                await turns.step()
    if was_refused:  # the reply has no room for a message
        log.warning(
            "%s asked to move a partition to another data directory, and was refused: a shard"
            " stays where it was made",
            context.client_host,
        )
    return Response(results=[TopicResult(name, [*each.values()]) for name, each in results.items()])


def _outcome(
    broker: BrokerCore, name: str, partition: int, wanted: DirectoryUsage | None
) -> ErrorCode:
    if wanted is None:
        return ErrorCode.LOG_DIR_NOT_FOUND
    if not wanted.online:
        return ErrorCode.KAFKA_STORAGE_ERROR
    topic = broker.topics.get(name)
    if topic is None or topic.queue_id(partition) is None:
        return ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    path, _ = broker.partitions.placement(topic, partition)
    if path is None:
        return ErrorCode.REPLICA_NOT_AVAILABLE
    return ErrorCode.NONE if path == wanted.path else ErrorCode.POLICY_VIOLATION


API = alter_replica_log_dirs
