"""SaslHandshake: choose a mechanism. After version 0 the tokens come bare, with only their size."""

from collections.abc import Sequence
from dataclasses import dataclass

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.rights import BEFORE_LOGIN


@dataclass(slots=True)
class Request:
    mechanism: str


@dataclass(slots=True)
class Response:
    error_code: ErrorCode
    mechanisms: Sequence[str]


@api(
    17,
    "SaslHandshake",
    versions=(0, 1),
    flexible_from=None,
    request=Request,
    response=Response,
    rule=BEFORE_LOGIN,
)
async def sasl_handshake(context: Context, request: Request, version: int) -> Response:
    try:
        context.login.begin(request.mechanism, with_raw_tokens=version == 0)
    except RefusedError as refusal:
        is_misplaced = refusal.code is ErrorCode.ILLEGAL_SASL_STATE
        return Response(refusal.code, () if is_misplaced else context.login.mechanisms)
    return Response(ErrorCode.NONE, context.login.mechanisms)


API = sasl_handshake
