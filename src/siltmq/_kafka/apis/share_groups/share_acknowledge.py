"""ShareAcknowledge: accept, release, reject or renew leased messages, and maybe end a session."""

from dataclasses import dataclass, field
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Operation
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name, Since
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._kafka.share.acknowledging import Acknowledging, RequestTopic, batches_in
from siltmq._kafka.share.partitions import Hints, Leader, NodeEndpoint
from siltmq._kafka.share.sessions import CLOSING
from siltmq._loop.turns import Turns

_READ_TOPIC = on_topic(Operation.READ)


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name | None
    member_id: str | None
    share_session_epoch: Int32
    is_renew_ack: Annotated[bool, Since(2)] = False
    topics: list[RequestTopic]


@dataclass(slots=True)
class ResponsePartition:
    partition_index: Int32
    error_code: ErrorCode
    error_message: str | None
    current_leader: Leader


@dataclass(slots=True)
class ResponseTopic:
    topic_id: UUID
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    acquisition_lock_timeout_ms: Annotated[Int32, Since(2)] = 0
    responses: list[ResponseTopic] = field(default_factory=list)
    node_endpoints: list[NodeEndpoint] = field(default_factory=list)


@api(
    79,
    "ShareAcknowledge",
    versions=(1, 2),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)], each=[_READ_TOPIC]),
)
async def share_acknowledge(context: Context, request: Request, version: int) -> Response:
    sessions, epoch = context.share_sessions, request.share_session_epoch
    try:
        session = sessions.resume(request.group_id, request.member_id, epoch, context)
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    acknowledging = Acknowledging(context, session)
    await acknowledging.read(batches_in(request.topics), request.is_renew_ack)
    outcomes = await acknowledging.apply()
    if epoch == CLOSING or context.is_closed:
        await sessions.close(session)

    hints, topics, turns = Hints(context), dict[UUID, list[ResponsePartition]](), Turns()
    for (topic_id, index), why in outcomes.items():
        code, message = (why.code, reason_for_client(why)) if why else (ErrorCode.NONE, None)
        leader = hints.leader_of((topic_id, index), code)
        topics.setdefault(topic_id, []).append(ResponsePartition(index, code, message, leader))
        await turns.step()
    return Response(
        acquisition_lock_timeout_ms=context.broker.work.rules(session.group_id).lease_ms,
        responses=[ResponseTopic(*each) for each in topics.items()],
        node_endpoints=hints.endpoints(),
    )


API = share_acknowledge
