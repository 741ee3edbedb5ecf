"""DescribeUserScramCredentials: which users of the caller's tenant have a password, and how."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from siltmq._broker.access.model import User
from siltmq._broker.access.rules import Operation, Resource
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int8, Int32
from siltmq._kafka.rights import Need, Rule
from siltmq._loop.turns import Turns


@dataclass(slots=True)
class UserName:
    name: str


@dataclass(slots=True)
class Request:
    users: list[UserName] | None


@dataclass(slots=True)
class Credential:
    mechanism: Int8
    iterations: Int32


@dataclass(slots=True)
class Result:
    user: str
    error_code: ErrorCode
    error_message: str | None
    credential_infos: Sequence[Credential] = ()


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    results: Sequence[Result] = ()


@api(
    50,
    "DescribeUserScramCredentials",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[Need(Operation.DESCRIBE, Resource.CLUSTER)]),
)
async def describe_credentials(context: Context, request: Request, version: int) -> Response:
    try:
        users = context.broker.access.users.describe_all(context.caller)
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    known = {user.name: user for user in users if user.verifiers}
    mentions = Counter([each.name for each in request.users] if request.users else list(known))
    results, turns = list[Result](), Turns()
    for name, count in mentions.items():
        results.append(_result(name, known.get(name), count))
        await turns.step()
    return Response(results=results)


def _result(name: str, user: User | None, mentions: int) -> Result:
    if mentions > 1:
        return Result(name, ErrorCode.DUPLICATE_RESOURCE, "named more than once in this request")
    if user is None:
        return Result(name, ErrorCode.RESOURCE_NOT_FOUND, "the user has no SCRAM credentials")
    credentials = [Credential(kind, each.iterations) for kind, each in user.verifiers.items()]
    return Result(name, ErrorCode.NONE, None, credentials)


API = describe_credentials
