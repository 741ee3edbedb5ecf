"""DescribeClientQuotas: the quotas of the caller's tenant that a filter picks."""

from collections.abc import Sequence
from dataclasses import dataclass

from siltmq._broker.access.rules import Operation, Resource
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.access.quota_entities import CLIENT_ID, IP, USER, Part, names_in
from siltmq._kafka.codec import Float64, Int8, Int32
from siltmq._kafka.rights import Need, Rule

_EXACT, _DEFAULT, _ANY = 0, 1, 2


@dataclass(slots=True)
class Component:
    entity_type: str
    match_type: Int8
    match: str | None


@dataclass(slots=True)
class Request:
    components: list[Component]
    strict: bool
    """An entity may have no type that the components leave out."""


@dataclass(slots=True)
class Value:
    key: str
    value: Float64


@dataclass(slots=True)
class Entry:
    entity: list[Part]
    values: list[Value]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    entries: Sequence[Entry] | None = None


@api(
    48,
    "DescribeClientQuotas",
    versions=(0, 1),
    flexible_from=1,
    request=Request,
    response=Response,
    rule=Rule(whole=[Need(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER)]),
)
async def describe_client_quotas(context: Context, request: Request, version: int) -> Response:
    try:
        _check(request.components)
        quotas = context.broker.access.quotas.describe(context.caller)
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    return Response(
        entries=[
            Entry([Part(*each) for each in names.items()], [Value(*v) for v in values.items()])
            for entity, values in quotas.items()
            if _matches(request, names := names_in(entity))
        ]
    )


def _check(components: list[Component]) -> None:
    kinds: set[str] = set()
    for each in components:
        kind = each.entity_type
        if not kind or kind in kinds:
            raise _invalid("each component needs an entity type of its own")
        if kind not in (USER, CLIENT_ID, IP):
            raise RefusedError(ErrorCode.UNSUPPORTED_VERSION, f"there is no entity type {kind}")
        if each.match_type not in (_EXACT, _DEFAULT, _ANY):
            raise _invalid(f"there is no match type {each.match_type}")
        if (each.match_type == _EXACT) != (each.match is not None):
            raise _invalid("an exact match needs a name, and no other takes one")
        kinds.add(kind)
    if IP in kinds and len(kinds) > 1:
        raise _invalid("the entity type ip goes with no other")


def _matches(request: Request, names: dict[str, str | None]) -> bool:
    return (not request.strict or len(names) == len(request.components)) and all(
        each.entity_type in names
        and (each.match_type == _ANY or names[each.entity_type] == each.match)
        for each in request.components
    )


def _invalid(why: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_REQUEST, why)


API = describe_client_quotas
