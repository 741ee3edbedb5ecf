"""Reads a stopped broker's files, with a disk that cannot change them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

from siltmq._storage.disk.local import LocalDisk

T = TypeVar("T")


def with_read_only_disk(work: Callable[[LocalDisk], Awaitable[T]]) -> T:
    async def run() -> T:
        with closing(LocalDisk(read_only=True)) as disk:
            return await work(disk)

    return asyncio.run(run())
