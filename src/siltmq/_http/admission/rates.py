"""Holds callers to their tenants' rates. One that is over gets 429, and nothing is done."""

from http import HTTPStatus
from math import ceil

from fastapi import HTTPException

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore


def check_produce_rate(core: BrokerCore, caller: Caller) -> None:
    if wait_ms := core.limits.produce_wait_ms(caller):
        raise _too_fast("sending", wait_ms)


def check_fetch_rate(core: BrokerCore, caller: Caller) -> int:
    """Returns the most bytes to ask for."""
    max_bytes, wait_ms = core.limits.fetch_allowance(caller)
    if wait_ms:
        raise _too_fast("reading", wait_ms)
    return max_bytes


def _too_fast(doing: str, wait_ms: int) -> HTTPException:
    detail = f"this is {doing} faster than its limit allows, and nothing was done; try again"
    headers = {"retry-after": str(ceil(wait_ms / 1000))}
    return HTTPException(HTTPStatus.TOO_MANY_REQUESTS, detail, headers)
