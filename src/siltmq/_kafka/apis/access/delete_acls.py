"""DeleteAcls: delete the rules of the caller's tenant that some filters pick."""

from collections.abc import Sequence
from dataclasses import dataclass

from siltmq._broker.access.acls import Matcher
from siltmq._broker.access.rules import Acl, Operation, Resource
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.access.acl_filters import Filter, matcher_of
from siltmq._kafka.codec import Int8, Int32
from siltmq._kafka.outcomes import run_as_one
from siltmq._kafka.rights import Need, Rule

_MAX_REPEATS = 10_000


@dataclass(slots=True)
class Request:
    filters: list[Filter]


@dataclass(slots=True)
class Deleted:
    error_code: ErrorCode
    error_message: str | None
    resource_type: Int8
    resource_name: str
    pattern_type: Int8
    principal: str
    host: str
    operation: Int8
    permission_type: Int8


@dataclass(slots=True)
class Result:
    error_code: ErrorCode
    error_message: str | None
    matching_acls: Sequence[Deleted] = ()


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    filter_results: list[Result]


def _refuse(request: Request, refusal: RefusedError, version: int) -> Response:
    return Response(
        filter_results=[Result(refusal.code, reason_for_client(refusal))] * len(request.filters)
    )


@api(
    31,
    "DeleteAcls",
    versions=(1, 3),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=Rule(whole=[Need(Operation.ALTER, Resource.CLUSTER)]),
    refuse=_refuse,
)
async def delete_acls(context: Context, request: Request, version: int) -> Response:
    async def delete(matchers: list[Matcher]) -> list[list[Acl]]:
        return await context.broker.access.acls.delete(context.caller, matchers)

    results, listed, repeats_left = list[Result](), set[Acl](), _MAX_REPEATS
    for outcome in await run_as_one(request.filters, matcher_of, delete):
        if isinstance(outcome, RefusedError):
            results.append(Result(outcome.code, reason_for_client(outcome)))
            continue
        # A rule is listed under every filter that picks it, but a reply must not grow without end.
        new = [acl for acl in outcome if acl not in listed]
        listed.update(new)
        repeats_left -= len(outcome) - len(new)
        shown = outcome if repeats_left >= 0 else new
        deleted = [Deleted(ErrorCode.NONE, None, *acl) for acl in shown]
        results.append(Result(ErrorCode.NONE, None, deleted))
    return Response(filter_results=results)


API = delete_acls
