"""What it means for a shard when a file other than its log cannot be written."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.tasks import Chore
from siltmq._storage.disk.interface import OUT_OF_DESCRIPTORS, OUT_OF_SPACE, UncertainError
from siltmq._storage.log.milestone import shard_failed
from siltmq._storage.log.writer import Log

logger = logging.getLogger(__name__)

_RETRY_S = 1


@asynccontextmanager
async def changing_files(log: Log) -> AsyncIterator[None]:
    """Raises RefusedError for an OSError, which also fails the shard unless it may pass."""
    if log.failure:
        raise shard_failed()
    try:
        yield
    except OSError as error:
        may_pass = error.errno in OUT_OF_SPACE + OUT_OF_DESCRIPTORS
        if not may_pass or isinstance(error, UncertainError):
            log.fail(str(error))
        elif error.errno in OUT_OF_SPACE:
            await log.space.ran_out()
        message = f"cannot write in {log.space.directory}: {error.strerror}"
        raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, message) from error


def persistent(log: Log, work: Callable[[], Awaitable[None]]) -> Chore:
    """A chore that tries until the disk has room for it."""

    async def persist() -> None:
        while not log.failure:
            with suppress(RefusedError):
                await work()
                return
            await asyncio.sleep(_RETRY_S)

    return Chore(persist, partial(_fail, log))


def _fail(log: Log, error: Exception) -> None:
    logger.error("Background work in %s failed", log.space.directory, exc_info=error)
    log.fail(str(error))
