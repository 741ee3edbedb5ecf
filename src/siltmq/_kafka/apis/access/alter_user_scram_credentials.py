"""AlterUserScramCredentials: set or delete passwords, and so make and remove users."""

from dataclasses import dataclass, field

from siltmq._broker.access.model import Mechanism
from siltmq._broker.access.rules import Operation, Resource
from siltmq._broker.access.users import SaltedPassword
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int8, Int32
from siltmq._kafka.outcomes import run_each
from siltmq._kafka.rights import Need, Rule


@dataclass(slots=True)
class Deletion:
    name: str
    mechanism: Int8


@dataclass(slots=True)
class Upsertion:
    name: str
    mechanism: Int8
    iterations: Int32
    salt: bytes = field(repr=False)
    salted_password: bytes = field(repr=False)


@dataclass(slots=True)
class Request:
    deletions: list[Deletion]
    upsertions: list[Upsertion]


@dataclass(slots=True)
class Result:
    user: str
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results: list[Result]


def _refused(name: str, refusal: RefusedError) -> Result:
    return Result(name, refusal.code, reason_for_client(refusal))


def _refuse(request: Request, refusal: RefusedError, version: int) -> Response:
    return Response(results=[_refused(name, refusal) for name in _by_user(request)])


@api(
    51,
    "AlterUserScramCredentials",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[Need(Operation.ALTER, Resource.CLUSTER)]),
    refuse=_refuse,
)
async def alter_credentials(context: Context, request: Request, version: int) -> Response:
    asked = _by_user(request)

    async def alter(name: str) -> Result:
        await context.broker.access.users.alter_scram(context.caller, name, _changes(asked[name]))
        return Result(name)

    return Response(results=await run_each(list(asked), alter, _refused))


def _by_user(request: Request) -> dict[str, list[Deletion | Upsertion]]:
    found: dict[str, list[Deletion | Upsertion]] = {}
    for entries in request.deletions, request.upsertions:
        for entry in entries:
            found.setdefault(entry.name, []).append(entry)
    return found


def _changes(entries: list[Deletion | Upsertion]) -> dict[Mechanism, SaltedPassword | None]:
    """A user's are made together or not at all."""
    changes: dict[Mechanism, SaltedPassword | None] = {}
    for entry in entries:
        try:
            mechanism = Mechanism(entry.mechanism)
        except ValueError:
            message = f"there is no SCRAM mechanism {entry.mechanism}"
            raise RefusedError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, message) from None
        if mechanism in changes:
            message = "a credential is named more than once in this request"
            raise RefusedError(ErrorCode.DUPLICATE_RESOURCE, message)
        changes[mechanism] = (
            SaltedPassword(entry.iterations, entry.salt, entry.salted_password)
            if isinstance(entry, Upsertion)
            else None
        )
    return changes


API = alter_credentials
