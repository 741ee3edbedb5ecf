"""A broker that has the process to itself: its signals, limits and log."""

import asyncio
import gc
import logging
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import uvloop

from siltmq._config import Settings
from siltmq._loop.threads import yield_to_loop
from siltmq._server import heap
from siltmq._server.collector import Freezer
from siltmq._server.logs import configure_logging
from siltmq._server.node import running_node

log = logging.getLogger(__name__)

# macOS calls its hard limit unlimited, and yet refuses a soft limit above this.
_OPEN_FILES_IF_UNLIMITED = 10_240
_THREAD_TURN_S = 0.0005


def serve_until_signal(settings: Settings) -> None:
    """Returns after a clean stop on SIGTERM or SIGINT. Raises StartupError."""
    configure_logging(settings.log_level, settings.log_format)
    _raise_open_file_limit()
    heap.share_among_threads()
    Freezer().install()
    # The loop gives up the GIL at every system call, and waits this long if a thread wants it.
    sys.setswitchinterval(_THREAD_TURN_S)
    with suppress(asyncio.CancelledError):
        uvloop.run(_serve(settings))
    log.info("Stopped")


async def _serve(settings: Settings) -> None:
    task = asyncio.current_task()
    assert task is not None

    def stop(received: signal.Signals) -> None:
        # A second signal must not cut the last fsync short.
        if not task.cancelling():
            log.info("Stopping on %s", received.name)
            task.cancel()

    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(None, "siltmq-work", yield_to_loop))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop, number)
    async with running_node(settings) as endpoints:
        # Modules and classes live for good; leaving them out shortens every full collection.
        gc.freeze()
        trimming = asyncio.create_task(heap.trim_after_bursts())
        try:
            raise await asyncio.shield(endpoints.failure)
        finally:
            trimming.cancel()


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, _OPEN_FILES_IF_UNLIMITED) if hard == resource.RLIM_INFINITY else hard
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    except (OSError, ValueError) as error:
        log.warning("The limit on open files stays at %d: %s", soft, error)
