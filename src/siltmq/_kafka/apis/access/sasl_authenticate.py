"""SaslAuthenticate: one step of the mechanism that the handshake chose."""

from dataclasses import dataclass, field, replace
from typing import Annotated

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, Reply, api
from siltmq._kafka.codec import Int64, Since
from siltmq._kafka.rights import BEFORE_LOGIN


@dataclass(slots=True)
class Request:
    auth_bytes: bytes = field(repr=False)


@dataclass(slots=True, kw_only=True)
class Response:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    auth_bytes: bytes = field(default=b"", repr=False)
    session_lifetime_ms: Annotated[Int64, Since(1)] = 0


@api(
    36,
    "SaslAuthenticate",
    versions=(0, 2),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=BEFORE_LOGIN,
)
async def sasl_authenticate(context: Context, request: Request, version: int) -> Response:
    try:
        answer = await context.login.step(request.auth_bytes)
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=f"login failed: {refusal}")
    return Response(auth_bytes=answer, session_lifetime_ms=context.login.lifetime_ms)


async def answer_raw(context: Context, token: bytes) -> Reply:
    """The whole reply to a bare token. It has no way to refuse but to close the connection."""
    try:
        answer = await context.login.step(token)
    except RefusedError:
        return []
    return len(answer).to_bytes(4) + answer


# No hash is computed for a client that has left.
API = replace(sasl_authenticate, only_reads=True)
