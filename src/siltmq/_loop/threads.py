"""How threads share the core that the event loop is on."""

import ctypes
import os
import struct
import sys
import threading
from contextlib import suppress

_NICENESS = 8
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
_SHORTEST_SLICE_NS = 100_000


def yield_to_loop() -> None:
    """Lower the calling thread's priority. Only Linux has one for each thread."""
    if sys.platform == "linux":
        thread = threading.get_native_id()
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)


def wake_promptly(thread: int) -> None:
    """Have a thread that mostly sleeps interrupt a busy loop when it wakes.

    From Linux 6.12 a shorter slice does that. It needs no privilege, and gives no more time.
    """
    if sys.platform == "linux" and (call := _SCHED_SETATTR.get(os.uname().machine)):
        with suppress(OSError):
            policy, nice = os.sched_getscheduler(thread), os.getpriority(os.PRIO_PROCESS, thread)
            if policy == os.SCHED_OTHER:
                wish = _SCHED_ATTR.pack(
                    _SCHED_ATTR.size, policy, 0, nice, 0, _SHORTEST_SLICE_NS, 0, 0
                )
                ctypes.CDLL(None).syscall(call, thread, wish, 0)  # Python has no wrapper for it
