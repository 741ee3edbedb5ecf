"""WriteTxnMarkers: an operator's abort. Only the coordinator commits, and not by this API."""

from dataclasses import dataclass

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.transactions import Producer
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.transactions.partition_errors import TopicErrors, by_topic
from siltmq._kafka.codec import Int16, Int32, Int64, Name
from siltmq._kafka.rights import Rule, on_cluster
from siltmq._loop.turns import Turns

_CLUSTER_ACTION = on_cluster(Operation.CLUSTER_ACTION)


@dataclass(slots=True)
class RequestTopic:
    name: Name
    partition_indexes: list[Int32]


@dataclass(slots=True, kw_only=True)
class RequestMarker:
    producer_id: Int64
    producer_epoch: Int16
    transaction_result: bool
    topics: list[RequestTopic]
    coordinator_epoch: Int32


@dataclass(slots=True)
class Request:
    markers: list[RequestMarker]


@dataclass(slots=True)
class ResponseMarker:
    producer_id: Int64
    topics: list[TopicErrors]


@dataclass(slots=True)
class Response:
    markers: list[ResponseMarker]


@api(
    27,
    "WriteTxnMarkers",
    versions=(1, 1),
    flexible_from=1,
    request=Request,
    response=Response,
    rule=Rule(each=[_CLUSTER_ACTION]),
)
async def write_txn_markers(context: Context, request: Request, version: int) -> Response:
    caller, answers, turns = context.caller, [], Turns()
    is_allowed = caller.may(Operation.ALTER, Resource.CLUSTER) or caller.allows(
        _CLUSTER_ACTION.operation, Resource.CLUSTER
    )
    for marker in request.markers:
        codes = {}
        for topic in marker.topics:
            for index in topic.partition_indexes:
                codes[topic.name, index] = (
                    await _abort(context, marker, topic.name, index)
                    if is_allowed
                    else ErrorCode.CLUSTER_AUTHORIZATION_FAILED
                )
                await turns.step()
        answers.append(ResponseMarker(marker.producer_id, await by_topic(codes)))
        await turns.step()
    return Response(answers)


async def _abort(context: Context, marker: RequestMarker, name: str, index: int) -> ErrorCode:
    if marker.transaction_result:
        return ErrorCode.INVALID_REQUEST
    broker, producer = context.broker, Producer(marker.producer_id, marker.producer_epoch)
    try:
        with context.caller.act("abort transaction", strip(name)):
            await broker.aborter.abort(broker.topics.require(name), index, producer)
    except RefusedError as refusal:
        return refusal.code
    return ErrorCode.NONE


API = write_txn_markers
