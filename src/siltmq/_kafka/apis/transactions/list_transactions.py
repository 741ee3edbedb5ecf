"""ListTransactions: the transactional ids that this node coordinates."""

from dataclasses import dataclass, field
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.access.names import strip
from siltmq._broker.topics.regexes import compile_pattern
from siltmq._broker.transactions import State
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Int64, Name, Since
from siltmq._kafka.rights import Rule, on_transactional_id
from siltmq._loop.turns import Turns

_DESCRIBE_ID = on_transactional_id(Operation.DESCRIBE)

# Kafka has two more, in which no id is ever listed.
_KNOWN_STATES = frozenset((*State, "Dead", "PrepareEpochFence"))


@dataclass(slots=True)
class Request:
    state_filters: list[str]
    producer_id_filters: list[Int64]
    duration_filter: Annotated[Int64, Since(1)] = -1
    transactional_id_pattern: Annotated[str | None, Since(2)] = None


@dataclass(slots=True)
class Listed:
    transactional_id: Name
    producer_id: Int64
    transaction_state: str


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    unknown_state_filters: list[str] = field(default_factory=list)
    transaction_states: list[Listed] = field(default_factory=list)


@api(
    66,
    "ListTransactions",
    versions=(0, 2),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_ID]),
)
async def list_transactions(context: Context, request: Request, version: int) -> Response:
    states, producer_ids = set(request.state_filters), set(request.producer_id_filters)
    now_ms, turns = context.broker.clock(), Turns()
    try:
        pattern = request.transactional_id_pattern
        program = compile_pattern(pattern) if pattern else None
    except RefusedError as refusal:
        return Response(error_code=refusal.code)
    response = Response(unknown_state_filters=sorted(states - _KNOWN_STATES))
    for name, each in context.broker.transactions.all():
        if (
            rights.may(context.caller, _DESCRIBE_ID, name)
            and (not states or each.state in states)
            and (not producer_ids or each.producer.id in producer_ids)
            and (request.duration_filter < 0 or now_ms - each.began_ms > request.duration_filter)
            and (not program or program.fullmatch(strip(name).encode()))
        ):
            response.transaction_states.append(Listed(name, each.producer.id, each.state.value))
        await turns.step(1 + (program.programsize * len(name) // 1000 if program else 0))
    return response


API = list_transactions
