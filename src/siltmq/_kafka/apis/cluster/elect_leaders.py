"""ElectLeaders: hand the shards of some partitions back to their preferred leaders."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.placement.elections import NOT_NEEDED, Outcomes, elect_preferred, refuse_unclean
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.cluster.by_shard import NO_SUCH_PARTITION, answer_by_shard, shards_of
from siltmq._kafka.codec import Encoded, Int8, Int32, Name, Since
from siltmq._kafka.rights import Rule, on_broker

_FLEXIBLE_FROM = 2


class ElectionType(IntEnum):
    PREFERRED = 0
    UNCLEAN = 1


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    topic: Name
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Request:
    election_type: Annotated[Int8, Since(1)] = ElectionType.PREFERRED
    topic_partitions: list[RequestTopic] | None
    timeout_ms: Int32


@dataclass(slots=True, kw_only=True)
class PartitionResult:
    partition_id: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True)
class TopicResult:
    topic: Name
    partition_result: list[PartitionResult]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: Annotated[ErrorCode, Since(1)] = ErrorCode.NONE
    replica_election_results: list[TopicResult] | Encoded


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    topics = [
        TopicResult(
            each.topic,
            [
                PartitionResult(
                    partition_id=index, error_code=why.code, error_message=reason_for_client(why)
                )
                for index in each.partitions
            ],
        )
        for each in request.topic_partitions or ()
    ]
    return Response(error_code=why.code, replica_election_results=topics)


@api(
    43,
    "ElectLeaders",
    versions=(0, 2),
    flexible_from=_FLEXIBLE_FROM,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_broker(Operation.ALTER)]),
    refuse=_refuse_all,
    in_pieces=True,
)
async def elect_leaders(context: Context, request: Request, version: int) -> Response:
    broker, named, error_code = context.broker, request.topic_partitions, ErrorCode.NONE
    asked = None if named is None else [(each.topic, each.partitions) for each in named]
    shard_ids = await shards_of(context, asked)
    outcomes: Outcomes = {NO_SUCH_PARTITION: RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)}
    match request.election_type:
        case ElectionType.PREFERRED:
            outcomes |= await elect_preferred(broker, shard_ids)
        case ElectionType.UNCLEAN:
            outcomes |= await refuse_unclean(broker, shard_ids)
        case unknown:
            error_code = ErrorCode.INVALID_REQUEST
            refusal = RefusedError(error_code, f"there is no election type {unknown}")
            outcomes = {} if asked is None else dict.fromkeys([*shard_ids, *outcomes], refusal)
    answers = {
        shard_id: _result(outcome)
        for shard_id, outcome in outcomes.items()
        if asked is not None or outcome is not NOT_NEEDED
    }
    results = await answer_by_shard(context, asked, answers, version, version >= _FLEXIBLE_FROM)
    return Response(error_code=error_code, replica_election_results=results)


def _result(outcome: RefusedError | None) -> PartitionResult:
    if outcome is None:
        return PartitionResult()
    return PartitionResult(error_code=outcome.code, error_message=reason_for_client(outcome))


API = elect_leaders
