"""Stops the brokers that a program leaves running."""

import concurrent.futures.thread  # noqa: F401 - its exit hook must be older than ours, to run later
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_pending: set[Callable[[], None]] = set()


@contextmanager
def call_at_exit(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` if this process exits before the block ends."""
    _pending.add(stop)
    try:
        yield
    finally:
        _pending.discard(stop)


def _stop_all() -> None:
    for stop in list(_pending):
        stop()


# `atexit` is too late: by then the thread pools, which a clean stop needs, take no more work.
threading._register_atexit(_stop_all)  # type: ignore[attr-defined]
# A child has none of its parent's threads, and must not remove its parent's directories.
os.register_at_fork(after_in_child=_pending.clear)
