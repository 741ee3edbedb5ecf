"""CreateAcls: add rules to the caller's tenant. Those that are sound are added together."""

from dataclasses import dataclass

from siltmq._broker.access.rules import Acl, Operation, Resource
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.access.acl_filters import Binding, acl_of
from siltmq._kafka.codec import Int32
from siltmq._kafka.outcomes import run_as_one
from siltmq._kafka.rights import Need, Rule


@dataclass(slots=True)
class Request:
    creations: list[Binding]


@dataclass(slots=True)
class Result:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results: list[Result]


def _refuse(request: Request, refusal: RefusedError, version: int) -> Response:
    return Response(
        results=[Result(refusal.code, reason_for_client(refusal))] * len(request.creations)
    )


@api(
    30,
    "CreateAcls",
    versions=(1, 3),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=Rule(whole=[Need(Operation.ALTER, Resource.CLUSTER)]),
    refuse=_refuse,
)
async def create_acls(context: Context, request: Request, version: int) -> Response:
    async def create(acls: list[Acl]) -> list[RefusedError | None]:
        return await context.broker.access.acls.create(context.caller, acls)

    faults = await run_as_one(request.creations, acl_of, create)
    return Response(
        results=[Result(why.code, reason_for_client(why)) if why else Result() for why in faults]
    )


API = create_acls
