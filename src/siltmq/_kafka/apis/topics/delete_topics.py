"""DeleteTopics, by name or by id."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.scoped import own_topic_with_id, why_not_deleted
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import NO_UUID, Int32, Name, NullableSince, Since, Until
from siltmq._kafka.outcomes import run_together
from siltmq._kafka.rights import Rule, on_topic

_DELETE_TOPIC = on_topic(Operation.DELETE)
_FIRST_VERSION_WITH_DISABLED = 3


@dataclass(slots=True, kw_only=True)
class Target:
    name: Name | None
    topic_id: UUID = NO_UUID


@dataclass(slots=True, kw_only=True)
class Request:
    topics: Annotated[list[Target], Since(6)]
    topic_names: Annotated[list[Name], Until(5)]
    timeout_ms: Int32


@dataclass(slots=True, kw_only=True)
class Result:
    name: Annotated[Name | None, NullableSince(6)]
    topic_id: Annotated[UUID, Since(6)]
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(5)] = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    responses: list[Result]


@api(
    20,
    "DeleteTopics",
    versions=(1, 6),
    flexible_from=4,
    request=Request,
    response=Response,
    rule=Rule(each=[_DELETE_TOPIC]),
)
async def delete_topics(context: Context, request: Request, version: int) -> Response:
    broker, caller = context.broker, context.caller
    targets = request.topics + [Target(name=name) for name in request.topic_names]
    outcomes = run_together(
        targets,
        partial(_find, broker, caller),
        broker.topics.delete_many,
        subject=partial(_subject, broker, caller),
    )
    results = []
    async for target, outcome in outcomes:
        name = outcome.name if isinstance(outcome, Topic) else target.name or str(target.topic_id)
        rights.record_outcome(caller, "delete topic", name, outcome)
        if isinstance(outcome, Topic):
            results.append(Result(name=outcome.name, topic_id=outcome.id))
        else:
            results.append(_refused(caller, version, target, outcome))
    return Response(responses=results)


def _subject(broker: BrokerCore, caller: Caller, target: Target) -> object:
    """The same for two entries that mean one topic, even if one has its name and one its id."""
    topic = own_topic_with_id(broker, caller, target.topic_id) if target.name is None else None
    if topic and (
        caller.may(Operation.DELETE, Resource.CLUSTER) or caller.sees(Resource.TOPIC, topic.name)
    ):
        return topic.name, NO_UUID
    return target.name, target.topic_id


def _find(broker: BrokerCore, caller: Caller, target: Target) -> tuple[str, UUID | None]:
    if (target.name is None) == (target.topic_id == NO_UUID):
        raise RefusedError(ErrorCode.INVALID_REQUEST, "give either a topic's name or its id")
    if target.name is not None:
        rights.require_or_on_cluster(caller, _DELETE_TOPIC, target.name)
        return broker.topics.require(target.name).name, None
    if topic := own_topic_with_id(broker, caller, target.topic_id):
        rights.require_or_on_cluster(caller, _DELETE_TOPIC, topic.name)
        return topic.name, target.topic_id
    raise RefusedError(ErrorCode.UNKNOWN_TOPIC_ID, f"no topic has the id {target.topic_id}")


def _refused(caller: Caller, version: int, target: Target, error: RefusedError) -> Result:
    code, message = error.code, why_not_deleted(caller, error)
    if code == ErrorCode.TOPIC_DELETION_DISABLED and version < _FIRST_VERSION_WITH_DISABLED:
        code = ErrorCode.INVALID_REQUEST
    return Result(
        name=target.name, topic_id=target.topic_id, error_code=code, error_message=message
    )


API = delete_topics
