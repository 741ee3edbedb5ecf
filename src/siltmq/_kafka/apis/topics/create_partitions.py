"""CreatePartitions: give topics more partitions."""

from contextlib import nullcontext
from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._broker.access.names import strip
from siltmq._broker.topics.topic import Assignments
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name
from siltmq._kafka.outcomes import run_distinct
from siltmq._kafka.rights import Rule, on_topic

_ALTER_TOPIC = on_topic(Operation.ALTER)


@dataclass(slots=True, kw_only=True)
class Assignment:
    broker_ids: list[Int32]


@dataclass(slots=True, kw_only=True)
class Growth:
    name: Name
    count: Int32
    assignments: list[Assignment] | None


@dataclass(slots=True, kw_only=True)
class Request:
    topics: list[Growth]
    timeout_ms: Int32
    validate_only: bool


@dataclass(slots=True, kw_only=True)
class Result:
    name: Name
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results: list[Result]


@api(
    37,
    "CreatePartitions",
    versions=(0, 3),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=Rule(each=[_ALTER_TOPIC]),
)
async def create_partitions(context: Context, request: Request, version: int) -> Response:
    broker, caller = context.broker, context.caller

    async def grow(growth: Growth) -> Result:
        rights.require(caller, _ALTER_TOPIC, growth.name)
        act = caller.act("grow topic", strip(growth.name), partitions=growth.count)
        with nullcontext() if request.validate_only else act:
            added = growth.count - broker.topics.require(growth.name).partition_count
            # A count that adds nothing is the worse mistake, and `grow` refuses that.
            assignments = _assignments(growth.assignments, added) if added > 0 else ()
            await broker.topics.grow(growth.name, growth.count, request.validate_only, assignments)
        return Result(name=growth.name)

    results = await run_distinct(request.topics, grow, _refused, subject=lambda each: each.name)
    return Response(results=results)


def _assignments(assignments: list[Assignment] | None, added: int) -> Assignments:
    if assignments is None:
        return ()
    if len(assignments) != added:
        raise RefusedError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            f"{added} new partitions need as many assignments, not {len(assignments)}",
        )
    return tuple(tuple(assignment.broker_ids) for assignment in assignments)


def _refused(growth: Growth, error: RefusedError) -> Result:
    return Result(name=growth.name, error_code=error.code, error_message=reason_for_client(error))


API = create_partitions
