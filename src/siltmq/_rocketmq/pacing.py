"""Holds a consumer to its rate. It waits in the broker, since clients ask again within 20 ms."""

import asyncio

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore

_RECHECK_S = 1.0
"""The limit may be raised meanwhile."""


async def fetch_room(core: BrokerCore, caller: Caller, deadline_s: float) -> int:
    """How many bytes it may be given, or 0 if none by that time on the loop's clock."""
    while True:
        max_bytes, wait_ms = core.limits.fetch_allowance(caller)
        if not wait_ms:
            return max(1, max_bytes)
        if (left_s := deadline_s - asyncio.get_running_loop().time()) <= 0:
            return 0
        await asyncio.sleep(min(wait_ms / 1000, left_s, _RECHECK_S))
