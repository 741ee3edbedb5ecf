"""Turns the broker's errors into statuses, each with one line that says why."""

from http import HTTPStatus

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from siltmq.errors import ErrorCode, RefusedError

_STATUSES = {
    ErrorCode.INVALID_REQUEST: HTTPStatus.BAD_REQUEST,
    ErrorCode.INVALID_REPLICATION_FACTOR: HTTPStatus.BAD_REQUEST,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION: HTTPStatus.NOT_FOUND,
    ErrorCode.KAFKA_STORAGE_ERROR: HTTPStatus.SERVICE_UNAVAILABLE,
    ErrorCode.REQUEST_TIMED_OUT: HTTPStatus.SERVICE_UNAVAILABLE,
}
_RETRY_AFTER_S = 5


class Refusal(BaseModel):
    detail: str


async def explain(request: Request, error: Exception) -> JSONResponse:
    status = HTTPStatus.INTERNAL_SERVER_ERROR
    if isinstance(error, RefusedError):
        status = _STATUSES.get(error.code, status)
    is_passing = status == HTTPStatus.SERVICE_UNAVAILABLE
    headers = {"retry-after": str(_RETRY_AFTER_S)} if is_passing else None
    return JSONResponse({"detail": str(error)}, status, headers)


async def explain_bad_input(request: Request, error: Exception) -> JSONResponse:
    """FastAPI's own reply is a list, and repeats the input, which need not even be JSON."""
    assert isinstance(error, RequestValidationError)
    flaw = error.errors()[0]
    name = next(part for part in reversed(flaw["loc"]) if isinstance(part, str))
    detail = f"{name if name.isidentifier() else ascii(name)}: {flaw['msg']}"
    return JSONResponse({"detail": detail}, HTTPStatus.BAD_REQUEST)
