"""Waits, within a time limit, for something that may never happen."""

import asyncio
from collections.abc import Callable


async def until(is_done: Callable[[], bool], patience_s: float, poll_s: float) -> bool:
    """Returns whether it happened in time."""
    deadline_s = (now_s := asyncio.get_running_loop().time)() + patience_s
    while not is_done():
        if now_s() > deadline_s:
            return False
        await asyncio.sleep(poll_s)
    return True
