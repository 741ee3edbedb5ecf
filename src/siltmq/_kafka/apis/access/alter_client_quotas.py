"""AlterClientQuotas: set or remove the byte rates of the users and client ids of a tenant."""

from dataclasses import dataclass

from siltmq._broker.access.rules import Operation, Resource
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.access.quota_entities import Part, entity_of
from siltmq._kafka.codec import Float64, Int32
from siltmq._kafka.outcomes import run_distinct
from siltmq._kafka.rights import Need, Rule


@dataclass(slots=True)
class Change:
    key: str
    value: Float64
    remove: bool


@dataclass(slots=True)
class Entry:
    entity: list[Part]
    ops: list[Change]


@dataclass(slots=True)
class Request:
    entries: list[Entry]
    validate_only: bool


@dataclass(slots=True)
class Result:
    error_code: ErrorCode
    error_message: str | None
    entity: list[Part]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    entries: list[Result]


def _refused(entry: Entry, refusal: RefusedError) -> Result:
    return Result(refusal.code, reason_for_client(refusal), entry.entity)


def _refuse(request: Request, refusal: RefusedError, version: int) -> Response:
    return Response(entries=[_refused(entry, refusal) for entry in request.entries])


@api(
    49,
    "AlterClientQuotas",
    versions=(0, 1),
    flexible_from=1,
    request=Request,
    response=Response,
    rule=Rule(whole=[Need(Operation.ALTER_CONFIGS, Resource.CLUSTER)]),
    refuse=_refuse,
)
async def alter_client_quotas(context: Context, request: Request, version: int) -> Response:
    async def alter(entry: Entry) -> Result:
        changes = {each.key: None if each.remove else each.value for each in entry.ops}
        if len(changes) < len(entry.ops):
            raise RefusedError(ErrorCode.INVALID_REQUEST, "a quota is named twice for one entity")
        quotas = context.broker.access.quotas
        await quotas.alter(context.caller, entity_of(entry.entity), changes, request.validate_only)
        return Result(ErrorCode.NONE, None, entry.entity)

    entries = request.entries
    results = await run_distinct(entries, alter, _refused, subject=lambda e: frozenset(e.entity))
    return Response(entries=results)


API = alter_client_quotas
