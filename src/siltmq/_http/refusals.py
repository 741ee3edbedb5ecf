"""Turns the broker's errors into statuses, each with one line that says why."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from siltmq._errors import ErrorCode, RefusedError, reason_for_client

_CODES = {
    HTTPStatus.UNAUTHORIZED: (ErrorCode.SASL_AUTHENTICATION_FAILED,),
    HTTPStatus.FORBIDDEN: (
        ErrorCode.TOPIC_AUTHORIZATION_FAILED,
        ErrorCode.GROUP_AUTHORIZATION_FAILED,
        ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
        ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ),
    HTTPStatus.NOT_FOUND: (
        ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ErrorCode.UNKNOWN_TOPIC_ID,
        ErrorCode.GROUP_ID_NOT_FOUND,
        ErrorCode.RESOURCE_NOT_FOUND,
    ),
    HTTPStatus.CONFLICT: (
        ErrorCode.TOPIC_ALREADY_EXISTS,
        ErrorCode.DUPLICATE_RESOURCE,
        ErrorCode.NON_EMPTY_GROUP,
        ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC,
        ErrorCode.INCONSISTENT_GROUP_PROTOCOL,
        ErrorCode.INVALID_TXN_STATE,
        ErrorCode.INVALID_RECORD_STATE,
        ErrorCode.POLICY_VIOLATION,
    ),
    HTTPStatus(413): (ErrorCode.MESSAGE_TOO_LARGE,),
    HTTPStatus.TOO_MANY_REQUESTS: (ErrorCode.THROTTLING_QUOTA_EXCEEDED,),
    HTTPStatus.INTERNAL_SERVER_ERROR: (ErrorCode.UNKNOWN_SERVER_ERROR, ErrorCode.CORRUPT_MESSAGE),
    HTTPStatus.SERVICE_UNAVAILABLE: (
        ErrorCode.KAFKA_STORAGE_ERROR,
        ErrorCode.REQUEST_TIMED_OUT,
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.REPLICA_NOT_AVAILABLE,
        ErrorCode.FENCED_LEADER_EPOCH,
        ErrorCode.NOT_ENOUGH_REPLICAS,
        ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.NOT_CONTROLLER,
        ErrorCode.UNSTABLE_OFFSET_COMMIT,
    ),
}
"""Any other code finds fault with the request."""
_STATUSES = {code: status for status, codes in _CODES.items() for code in codes}
_MAX_SHOWN_CHARACTERS = 64
_RETRY_AFTER_S = 5


class Refusal(BaseModel):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": Refusal,
        "description": "400: bad input. 401: log in. 403: not allowed. 404: not there."
        " 409: a conflict. 429: too fast.",
    },
    "5XX": {"model": Refusal, "description": "500: damaged data. 503: try again."},
}
"""A router's `responses`."""


def refuse(error: Exception, note: str = "", **more: object) -> JSONResponse:
    status = HTTPStatus.INTERNAL_SERVER_ERROR
    if isinstance(error, RefusedError):
        status = _STATUSES.get(error.code, HTTPStatus.BAD_REQUEST)
    is_passing = status in (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS)
    headers = {"retry-after": str(_RETRY_AFTER_S)} if is_passing else None
    return JSONResponse({"detail": reason_for_client(error) + note, **more}, status, headers)


async def explain(request: Request, error: Exception) -> JSONResponse:
    return refuse(error)


async def explain_bad_input(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    return JSONResponse({"detail": describe_flaws(error.errors())}, HTTPStatus.BAD_REQUEST)


def describe_flaws(flaws: Sequence[Any]) -> str:
    """FastAPI's own reply is a list, and repeats the input, which need not even be JSON."""
    # A misspelt field is also a missing one, and its own name says more.
    flaw = min(flaws, key=lambda flaw: flaw["type"] != "extra_forbidden")
    source, *steps = flaw["loc"]
    path = "" if flaw["type"] == "json_invalid" else "".join(map(_step, steps)).removeprefix(".")
    return f"{path or source}: {flaw['msg'].removeprefix('Value error, ')}"


def _step(step: str | int) -> str:
    if isinstance(step, int):
        return f"[{step}]"
    if step.startswith("(") and step.endswith(")"):
        return ""  # the tag of a union's member
    shown = step[:_MAX_SHOWN_CHARACTERS]
    return f".{shown}" if shown.isidentifier() else f".{shown!a}"
