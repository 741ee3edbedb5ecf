"""The one interface through which storage reaches an object store."""

import errno
from collections.abc import AsyncIterable
from typing import Protocol

from siltmq._kernels import Bytes


class StoreError(OSError):
    """The store is unreachable, slow or refusing. The message is one line and holds no secret."""

    def __init__(self, message: str) -> None:
        super().__init__(errno.EAGAIN, message)

    def __str__(self) -> str:
        return str(self.strerror)


class ObjectStore(Protocol):
    """Names are relative to `url`, and may hold slashes. Any call may raise StoreError."""

    url: str

    async def put(self, name: str, chunks: AsyncIterable[Bytes], size: int) -> None:
        """Durably store `size` bytes as one object, which appears whole or not at all.

        A put that fails or is cancelled may still land, even later. What `chunks` raises is
        raised here. A chunk's buffer may be reused once the next one is asked for.
        """

    async def read_into(self, name: str, buffer: memoryview, offset: int) -> int:
        """Returns less than the buffer's size only at the end of the object.

        Raises FileNotFoundError if there is none. The caller must verify what it gets.
        """

    async def size(self, name: str) -> int:
        """Raises FileNotFoundError if there is no such object."""

    async def delete(self, name: str) -> None:
        """Remove an object, if it is there."""
