"""The table of the requests that are served."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from siltmq.rocketmq.remoting.codes import RequestCode
from siltmq.rocketmq.remoting.command import Command, Response
from siltmq.rocketmq.remoting.connection import Connection
from siltmq.rocketmq.remoting.requests import name_server


class Handler(NamedTuple):
    answer: Callable[[Connection, Command], Awaitable[Response]]
    """It may raise RefusedError or RemotingError. A connection's requests start in order."""
    is_poll: bool = False
    """It may wait for long, and is cancelled when its client leaves. Others run to their end."""


HANDLERS: dict[int, Handler] = {
    # The name server
    RequestCode.GET_ROUTEINFO_BY_TOPIC: Handler(name_server.get_route),
    # Sessions
    # Sending
    # Consuming
    # Queries
    # Administration
}


def name_of(code: int) -> str:
    return RequestCode(code).name
