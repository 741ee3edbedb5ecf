"""Reads large JSON bodies: bounded each and together, and decoded and checked off the loop."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict

from siltmq._broker.core import BrokerCore
from siltmq._config.units import KIB, MIB
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.admission.guard import check_body_size, lift_body_limit
from siltmq._http.admission.rules import caller_of, enforce
from siltmq._http.refusals import describe_flaws
from siltmq._priority.memory import Memory

SMALL_BYTES = 32 * KIB
"""The limit on connections bounds the sum of bodies up to this size."""
MAX_HELD_BYTES = 64 * MIB
READ_TIMEOUT_S = 30
_ROOMY_BYTES = MIB
_LEAST_MESSAGES_BYTES = 4 * MIB
_MAX_VALUES = 20_000
_MAX_MEMBERS = 1000
_MAX_DIGITS = 20
_FEW_VALUES = 64


class Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Intake:
    """Counts the bytes of the requests that are being read or answered."""

    def __init__(self, core: BrokerCore) -> None:
        self._core = core
        self._memory = Memory(MAX_HELD_BYTES)

    def limit_for(self, topic_name: str) -> int:
        """Room for the topic's largest message in base64, or with many escapes."""
        settings, topic = self._core.settings, self._core.topics.get(topic_name)
        largest = topic.settings.max_message_bytes if topic else settings.message_max_bytes
        return min(max(2 * largest, _LEAST_MESSAGES_BYTES), settings.socket_request_max_bytes)

    @contextmanager
    def holding(self, size_bytes: int) -> Iterator[None]:
        counted = size_bytes if size_bytes > SMALL_BYTES else 0
        memory, share = self._memory, self._core.priorities.scheduler.running
        is_full = memory.used_bytes and memory.used_bytes + counted > memory.limit_bytes
        if counted and (is_full or memory.is_greedy(share)):
            why = "too many large requests are under way, and nothing was done; try again"
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, why)
        memory.add(share, counted)
        try:
            yield
        finally:
            memory.add(share, -counted)


class RoomyRoute(APIRoute):
    """The `route_class` of a router whose bodies hold lists, settings or filters."""

    max_members = _MAX_MEMBERS
    """Of one JSON object."""

    def limit_bytes(self, intake: Intake, request: Request) -> int:
        return _ROOMY_BYTES

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_within_limits(request: Request) -> Response:
            if request.method in ("GET", "HEAD"):
                return await handle(request)
            await enforce(request)
            intake: Intake = request.app.state.intake
            size_bytes = check_body_size(request.scope, self.limit_bytes(intake, request))
            lift_body_limit(request.scope)
            with intake.holding(size_bytes):
                return await handle(_CarefulRequest(request, self._read))

        return handle_within_limits

    def _read(self, body: bytes) -> Any:
        """The route's model, which FastAPI then takes without looking into it again."""
        assert self.body_field
        model, flaws = self.body_field.validate(_decode(body, self.max_members), loc=("body",))
        if flaws:
            raise HTTPException(HTTPStatus.BAD_REQUEST, describe_flaws(flaws))
        return model


class MessagesRoute(RoomyRoute):
    """The `route_class` of a router whose bodies hold messages for the `{topic}` in their path."""

    def limit_bytes(self, intake: Intake, request: Request) -> int:
        return intake.limit_for(caller_of(request).qualify(request.path_params.get("topic", "")))


class _CarefulRequest(Request):
    def __init__(self, plain: Request, read: Callable[[bytes], Any]) -> None:
        super().__init__(plain.scope, plain.receive)
        self._read = read

    async def body(self) -> bytes:
        try:
            async with asyncio.timeout(READ_TIMEOUT_S):
                return await super().body()
        except TimeoutError:
            detail = f"the body did not arrive within {READ_TIMEOUT_S} s"
            raise HTTPException(HTTPStatus(408), detail, {"connection": "close"}) from None

    async def json(self) -> Any:
        body = await self.body()
        if len(body) <= SMALL_BYTES and body.count(b",") <= _FEW_VALUES:
            return self._read(body)
        return await asyncio.to_thread(self._read, body)


def _decode(body: bytes, max_members: int) -> Any:
    """The parser keeps the GIL, and a tiny value takes 30 times its size. So count them first."""
    if len(body) > _MAX_VALUES and _has_too_many_values(body):
        raise HTTPException(HTTPStatus(413), f"a body has at most {_MAX_VALUES:,} JSON values")
    as_object = partial(_object, max_members)
    try:
        return json.loads(body.decode("utf-8-sig"), parse_int=_integer, object_pairs_hook=as_object)
    except UnicodeDecodeError:
        why = 'body: it is not UTF-8; send other bytes as {"base64": ...}'
    except RecursionError:
        why = "body: it is nested too deeply"
    except ValueError as error:
        why = f"body: it is not JSON: {error}"
    raise HTTPException(HTTPStatus.BAD_REQUEST, why)


def _has_too_many_values(body: bytes) -> bool:
    most_quotes = 4 * _MAX_VALUES  # a name and a text for each
    parts = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', most_quotes + 1)
    if len(parts) > most_quotes + 1:
        return True
    outside_texts = b"".join(parts[::2])
    return sum(map(outside_texts.count, (b",", b"[", b"{"))) > _MAX_VALUES


def _object(max_members: int, members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members) > max_members:
        raise HTTPException(HTTPStatus(413), f"an object has at most {max_members:,} members")
    if len(fields := dict(members)) < len(members):
        raise HTTPException(HTTPStatus.BAD_REQUEST, "body: an object has one name twice")
    return fields


def _integer(digits: str) -> int:
    if len(digits) > _MAX_DIGITS:
        raise ValueError(f"a number has more than {_MAX_DIGITS} digits")
    return int(digits)
