"""What a Kafka API is to the dispatcher, and how a handler becomes one."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, fields
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar, cast

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.topics.scoped import routes_for
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.codec import decode, encode, encode_in_pieces
from siltmq._kafka.login import Login
from siltmq._kafka.rights import Rule, require_whole
from siltmq._kafka.throttle import Throttle
from siltmq._kernels.scoped_routes import ScopedRoutes
from siltmq._serving.outbox import Piece

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore
    from siltmq._broker.placement.nodes import Node
    from siltmq._kafka.fetch_sessions import FetchSessions
    from siltmq._kafka.share.sessions import ShareSessions
    from siltmq._serving.budget import Budget

RequestT = TypeVar("RequestT")
ResponseT = TypeVar("ResponseT")

# The codec takes microseconds for each element, and other clients shouldn't wait for very many.
_MAX_BYTES_ON_LOOP = 64 << 10

Reply = bytes | list[Piece]


@dataclass(slots=True, eq=False)
class Context:
    """What a handler knows about its connection."""

    broker: BrokerCore
    budget: Budget
    fetch_sessions: FetchSessions
    share_sessions: ShareSessions
    host: str
    """With `port`, the address that this broker advertises."""
    port: int
    caller: Caller
    """Its user and tenant are settled before any handler but those of a login runs."""
    client_host: str
    client_id: str
    """Of the request at hand: read it before the first await."""
    serial: int = field(default_factory=count().__next__)
    is_closed: bool = False
    _routes: dict[Operation, tuple[Caller, ScopedRoutes]] = field(default_factory=dict, init=False)
    login: Login = field(init=False)
    throttle: Throttle = field(init=False)

    def __post_init__(self) -> None:
        self.login, self.throttle = Login(self), Throttle(self)

    def address_of(self, node: Node) -> tuple[str, int]:
        return node.address or (self.host, self.port)

    def routes_to(self, operation: Operation) -> ScopedRoutes:
        """For the kernels, which take the client's own names."""
        caller, kept = self.caller, self._routes.get(operation)
        if kept is None or kept[0] is not caller:
            kept = self._routes[operation] = caller, routes_for(self.broker, caller, operation)
        return kept[1]


@dataclass(frozen=True)
class Api:
    """One Kafka API: the versions served and the function that answers."""

    key: int
    name: str
    min_version: int
    max_version: int
    flexible_from: int | None
    handle: Callable[[Context, memoryview, int], Awaitable[Reply]] | None
    """Takes the context, the body and the version, and is done with the body when it returns.
    Produce has none, since it takes several requests at once."""
    rule: Rule = field(kw_only=True)
    """An API that is not made by `api` must check all of it itself."""
    request: type | None = None
    response: type | None = None
    only_reads: bool = False
    """It is abandoned when its client disconnects. Every other request runs to its end."""


def api(
    key: int,
    name: str,
    *,
    versions: tuple[int, int],
    flexible_from: int | None,
    request: type[RequestT],
    response: type[ResponseT],
    rule: Rule,
    refuse: Callable[[RequestT, RefusedError, int], ResponseT] | None = None,
    in_pieces: bool = False,
) -> Callable[[Callable[[Context, RequestT, int], Awaitable[ResponseT]]], Api]:
    """Turn `async def handler(context, request, version) -> response` into an `Api`.

    A request that lacks one of `rule.whole` gets what `refuse` makes of it and its version, or else
    a response with only the error. With `in_pieces`, the response has `Encoded` arrays, and
    little else.
    """
    write = encode_in_pieces if in_pieces else encode

    def declare(handler: Callable[[Context, RequestT, int], Awaitable[ResponseT]]) -> Api:
        async def guarded(context: Context, asked: RequestT, version: int) -> ResponseT:
            if rule.needs_login and not context.caller.is_valid:
                raise RefusedError(ErrorCode.CLUSTER_AUTHORIZATION_FAILED, f"{name} needs a login")
            try:
                require_whole(context.caller, rule, asked)
            except RefusedError as why:
                return refuse(asked, why, version) if refuse else _only_the_error(response, why)
            return await handler(context, asked, version)

        async def answer(context: Context, asked: RequestT, version: int, flexible: bool) -> Reply:
            return cast(Reply, write(await guarded(context, asked, version), version, flexible))

        async def answer_large(
            context: Context, body: memoryview, version: int, flexible: bool
        ) -> Reply:
            owner, tenant = object(), context.caller.tenant
            context.budget.charge(owner, len(body))
            try:
                asked = await asyncio.to_thread(decode, request, body, version, flexible, tenant)
            finally:
                # A handler may wait for minutes, as in a rebalance.
                context.budget.release(owner)
                del body
            answered = await guarded(context, asked, version)
            return cast(Reply, await asyncio.to_thread(write, answered, version, flexible))

        def handle(context: Context, body: memoryview, version: int) -> Awaitable[Reply]:
            flexible = flexible_from is not None and version >= flexible_from
            if len(body) > _MAX_BYTES_ON_LOOP:
                return answer_large(context, memoryview(bytes(body)), version, flexible)
            asked = decode(request, body, version, flexible, context.caller.tenant)
            return answer(context, asked, version, flexible)

        return Api(key, name, *versions, flexible_from, handle, request, response, rule=rule)

    return declare


def _only_the_error(response: type[ResponseT], why: RefusedError) -> ResponseT:
    declaration: Any = response
    values: dict[str, object] = {"error_code": why.code}
    if any(each.name == "error_message" for each in fields(declaration)):
        values["error_message"] = reason_for_client(why)
    return response(**values)
