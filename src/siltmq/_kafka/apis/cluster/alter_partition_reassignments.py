"""AlterPartitionReassignments: move dedicated partitions to other nodes, or call that off."""

from dataclasses import dataclass
from itertools import islice
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.placement.reassignments import reassign
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name, Since
from siltmq._kafka.outcomes import run_each
from siltmq._kafka.rights import Rule, on_broker


@dataclass(slots=True, kw_only=True)
class RequestPartition:
    partition_index: Int32
    replicas: list[Int32] | None


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    name: Name
    partitions: list[RequestPartition]


@dataclass(slots=True, kw_only=True)
class Request:
    timeout_ms: Int32
    allow_replication_factor_change: Annotated[bool, Since(1)] = True
    topics: list[RequestTopic]


@dataclass(slots=True)
class PartitionResult:
    partition_index: Int32
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True)
class TopicResult:
    name: Name
    partitions: list[PartitionResult]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    allow_replication_factor_change: Annotated[bool, Since(1)] = True
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    responses: list[TopicResult]


Entry = tuple[str, RequestPartition]


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(error_code=why.code, error_message=reason_for_client(why), responses=[])


@api(
    45,
    "AlterPartitionReassignments",
    versions=(0, 1),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_broker(Operation.ALTER)]),
    refuse=_refuse_all,
)
async def alter_partition_reassignments(
    context: Context, request: Request, version: int
) -> Response:
    may_resize = request.allow_replication_factor_change

    async def alter(entry: Entry) -> PartitionResult:
        name, asked = entry
        index = asked.partition_index
        await reassign(context.broker, name, index, asked.replicas, may_resize=may_resize)
        return PartitionResult(index)

    entries = [(topic.name, each) for topic in request.topics for each in topic.partitions]
    results = iter(await run_each(entries, alter, _refused))
    return Response(
        allow_replication_factor_change=may_resize,
        responses=[
            TopicResult(topic.name, list(islice(results, len(topic.partitions))))
            for topic in request.topics
        ],
    )


def _refused(entry: Entry, error: RefusedError) -> PartitionResult:
    return PartitionResult(entry[1].partition_index, error.code, reason_for_client(error))


API = alter_partition_reassignments
