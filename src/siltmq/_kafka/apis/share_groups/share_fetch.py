"""ShareFetch: lease messages to a member of a share group, and take its acknowledgements."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Operation
from siltmq._broker.work import Acquired
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Encoded, Int8, Int16, Int32, Int64, Name, Since, encode_in_pieces
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._kafka.share.acknowledging import (
    Acknowledging,
    Batches,
    Outcomes,
    RequestTopic,
    batches_in,
)
from siltmq._kafka.share.acquiring import Appetite, Taken, poll, refresh_partitions
from siltmq._kafka.share.partitions import Hints, Leader, NodeEndpoint
from siltmq._kafka.share.sessions import CLOSING, OPENING, Session
from siltmq._loop.turns import Turns

_READ_TOPIC = on_topic(Operation.READ)
_WHOLE_BATCHES, _RECORD_LIMIT = 0, 1
_MAX_PAUSE_AT_THE_LIMIT_MS = 1000

# The Java client throws at a fetch's code that it doesn't expect, and retries after these.
_EXPECTED = {
    ErrorCode.CORRUPT_MESSAGE,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
}
_PASSING = {
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.REQUEST_TIMED_OUT,
}


@dataclass(slots=True)
class ForgottenTopic:
    topic_id: UUID
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name | None
    member_id: str | None
    share_session_epoch: Int32
    max_wait_ms: Int32
    min_bytes: Int32
    max_bytes: Int32
    max_records: Int32
    batch_size: Int32
    share_acquire_mode: Annotated[Int8, Since(2)] = _WHOLE_BATCHES
    is_renew_ack: Annotated[bool, Since(2)] = False
    topics: list[RequestTopic]
    forgotten_topics_data: list[ForgottenTopic]


@dataclass(slots=True)
class AcquiredRecords:
    first_offset: Int64
    last_offset: Int64
    delivery_count: Int16


@dataclass(slots=True, kw_only=True)
class ResponsePartition:
    partition_index: Int32
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    acknowledge_error_code: ErrorCode = ErrorCode.NONE
    acknowledge_error_message: str | None = None
    current_leader: Leader = field(default_factory=Leader)
    records: bytes = b""
    acquired_records: Sequence[AcquiredRecords] = ()


@dataclass(slots=True)
class ResponseTopic:
    topic_id: UUID
    partitions: Sequence[ResponsePartition] | Encoded


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    acquisition_lock_timeout_ms: Int32 = 0
    responses: Sequence[ResponseTopic] | Encoded = ()
    node_endpoints: Sequence[NodeEndpoint] = ()


@api(
    78,
    "ShareFetch",
    versions=(1, 2),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)], each=[_READ_TOPIC]),
    in_pieces=True,
)
async def share_fetch(context: Context, request: Request, version: int) -> Response:
    named = batches_in(request.topics)
    batches = {partition: each for partition, each in named.items() if each}
    try:
        _check(request, batches)
        session = _session_for(context, request, named)
    except RefusedError as refusal:
        if refusal.code is ErrorCode.SHARE_SESSION_LIMIT_REACHED:  # or the client would spin
            await asyncio.sleep(min(request.max_wait_ms, _MAX_PAUSE_AT_THE_LIMIT_MS) / 1000)
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    if context.is_closed:
        context.share_sessions.abandon(session)

    acknowledging = Acknowledging(context, session)
    await acknowledging.read(batches, request.is_renew_ack)
    taken: Taken = {}
    if is_last := request.share_session_epoch == CLOSING:
        outcomes = await acknowledging.apply()
    elif min(request.max_records, request.max_bytes) <= 0:
        outcomes = await acknowledging.apply()
        if not batches and request.max_wait_ms > 0:
            await asyncio.wait([session.ended], timeout=request.max_wait_ms / 1000)
    else:
        is_strict = request.share_acquire_mode == _RECORD_LIMIT
        appetite = Appetite(request.max_records, is_strict, request.max_bytes, request.max_wait_ms)
        await refresh_partitions(context, session)
        outcomes, taken = await asyncio.gather(
            acknowledging.apply(), poll(context, session, appetite)
        )
    if is_last or session.ended.done():
        await context.share_sessions.close(session)
    return await _respond(context, session, outcomes, taken, version)


def _check(request: Request, batches: Batches) -> None:
    limits = request.max_wait_ms, request.min_bytes, request.max_bytes, request.max_records
    if request.is_renew_ack and any(limits):
        problem = "a renewal fetches nothing, so its limits and its wait must be 0"
    elif request.share_acquire_mode not in (_WHOLE_BATCHES, _RECORD_LIMIT):
        problem = f"there is no acquire mode {request.share_acquire_mode}"
    elif request.share_session_epoch == OPENING and batches:
        problem = "the request that opens a session can't acknowledge"
    else:
        return
    raise RefusedError(ErrorCode.INVALID_REQUEST, problem)


def _session_for(context: Context, request: Request, named: Batches) -> Session:
    sessions, epoch = context.share_sessions, request.share_session_epoch
    if epoch == OPENING:
        session = sessions.open(request.group_id, request.member_id, context)
        sessions.update(session, named, ())
        return session
    session = sessions.resume(request.group_id, request.member_id, epoch, context)
    if epoch != CLOSING:
        forgotten = request.forgotten_topics_data
        sessions.update(session, named, ((t.topic_id, i) for t in forgotten for i in t.partitions))
    return session


async def _respond(
    context: Context, session: Session, outcomes: Outcomes, taken: Taken, version: int
) -> Response:
    hints, topics, turns = Hints(context), dict[UUID, LongArray](), Turns()
    for key in {**taken, **outcomes}:
        topic_id, index = key
        entry = _entry(index, taken.get(key))
        if why := outcomes.get(key):
            entry.acknowledge_error_code, entry.acknowledge_error_message = (
                why.code,
                reason_for_client(why),
            )
        entry.current_leader = hints.leader_of(key, entry.error_code, entry.acknowledge_error_code)
        topics.setdefault(topic_id, LongArray()).add(
            *encode_in_pieces(entry, version, flexible=True)
        )
        await turns.step(1 + len(entry.acquired_records) // 4)
    listed = LongArray()
    for topic_id, partitions in topics.items():
        topic = ResponseTopic(topic_id, partitions.finish())
        listed.add(*encode_in_pieces(topic, version, flexible=True))
        await turns.step()
    acquired = [each for each in taken.values() if isinstance(each, Acquired)]
    size_bytes = sum(len(batch.data) for each in acquired for batch in each.batches)
    records = sum(span.end - span.start for each in acquired for span in each.ranges)
    return Response(
        throttle_time_ms=context.throttle.note_fetched(size_bytes, records),
        acquisition_lock_timeout_ms=context.broker.work.rules(session.group_id).lease_ms,
        responses=listed.finish(),
        node_endpoints=hints.endpoints(),
    )


def _entry(index: int, outcome: Acquired | RefusedError | None) -> ResponsePartition:
    entry = ResponsePartition(partition_index=index)
    if isinstance(outcome, RefusedError):
        entry.error_code, entry.error_message = (
            _fetch_code(outcome.code),
            reason_for_client(outcome),
        )
    elif outcome is not None:
        entry.records = b"".join([batch.data for batch in outcome.batches])
        entry.acquired_records = [
            AcquiredRecords(span.start, span.end - 1, span.deliveries) for span in outcome.ranges
        ]
    return entry


def _fetch_code(code: ErrorCode) -> ErrorCode:
    if code in _PASSING:
        return ErrorCode.NOT_LEADER_OR_FOLLOWER
    return code if code in _EXPECTED else ErrorCode.UNKNOWN_SERVER_ERROR


API = share_fetch
