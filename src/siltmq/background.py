"""Keeps threads with bulk work from taking the core that the event loop is on."""

import os
import sys
import threading
from contextlib import suppress

_NICENESS = 8


def yield_to_loop() -> None:
    """Lower the calling thread's priority. Only Linux has one for each thread."""
    if sys.platform == "linux":
        thread = threading.get_native_id()
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)
