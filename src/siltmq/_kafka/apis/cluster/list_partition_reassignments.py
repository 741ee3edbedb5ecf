"""ListPartitionReassignments: the partitions whose shards are moving."""

from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._broker.placement.reassignments import moves
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.cluster.by_shard import answer_by_shard
from siltmq._kafka.codec import Encoded, Int32, Name
from siltmq._kafka.rights import Rule, on_cluster


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    name: Name
    partition_indexes: list[Int32]


@dataclass(slots=True, kw_only=True)
class Request:
    timeout_ms: Int32
    topics: list[RequestTopic] | None


@dataclass(slots=True)
class Partition:
    partition_index: Int32
    replicas: list[Int32]
    adding_replicas: list[Int32]
    removing_replicas: list[Int32]


@dataclass(slots=True)
class ResponseTopic:
    name: Name
    partitions: list[Partition]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    topics: list[ResponseTopic] | Encoded


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(error_code=why.code, error_message=reason_for_client(why), topics=[])


@api(
    46,
    "ListPartitionReassignments",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_cluster(Operation.DESCRIBE)]),
    refuse=_refuse_all,
    in_pieces=True,
)
async def list_partition_reassignments(
    context: Context, request: Request, version: int
) -> Response:
    named = request.topics
    asked = None if named is None else [(each.name, each.partition_indexes) for each in named]
    answers = {n: Partition(0, *move) for n, move in (await moves(context.broker)).items()}
    return Response(topics=await answer_by_shard(context, asked, answers, version, flexible=True))


API = list_partition_reassignments
