"""Keeps glibc's heap from holding on to the memory of bursts."""

import asyncio
import ctypes
from time import process_time

_LOOK_S = 2.0
_QUIET_SHARE = 0.1
_M_ARENA_MAX = -8


def share_among_threads() -> None:
    """Before any starts. With a heap of its own, each would keep the most that it ever needed."""
    if hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(_M_ARENA_MAX, 1)


async def trim_after_bursts() -> None:
    """Never during one, which would only have to fault its pages in again."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    was_busy = False
    while trim:
        before_s = process_time()
        await asyncio.sleep(_LOOK_S)
        is_busy = process_time() - before_s > _QUIET_SHARE * _LOOK_S
        if was_busy and not is_busy:
            await asyncio.to_thread(trim, 0)
        was_busy = is_busy
