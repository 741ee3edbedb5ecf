"""The table of the requests that are served."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from siltmq.rocketmq.remoting.codes import RequestCode
from siltmq.rocketmq.remoting.command import Command, Response
from siltmq.rocketmq.remoting.connection import Connection
from siltmq.rocketmq.remoting.requests import held, name_server


class Handler(NamedTuple):
    answer: Callable[[Connection, Command], Awaitable[Response]] | None
    """It may raise RefusedError or RemotingError. A connection's requests start in order.
    Sends have none, since `requests/send.py` takes several at once."""
    is_poll: bool = False
    """It may wait for long, and is cancelled when its client leaves. Others run to their end."""


HANDLERS: dict[int, Handler] = {
    # The name server
    RequestCode.GET_ROUTEINFO_BY_TOPIC: Handler(name_server.get_route),
    # Sessions
    # Sending
    RequestCode.SEND_MESSAGE: Handler(None),
    RequestCode.SEND_MESSAGE_V2: Handler(None),
    RequestCode.SEND_BATCH_MESSAGE: Handler(None),
    RequestCode.END_TRANSACTION: Handler(held.end_transaction),
    RequestCode.RECALL_MESSAGE: Handler(held.recall),
    # Consuming
    # Queries
    # Administration
}


def name_of(code: int) -> str:
    return RequestCode(code).name
