"""S3, Google Cloud Storage, Azure Blob Storage or a mounted directory, through obstore."""

import asyncio
import errno
import glob
import os
import queue
import re
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from siltmq._kernels import Bytes
from siltmq._storage.tiers.clients import Patience, local_directory, open_client, reason
from siltmq._storage.tiers.requests import RequestThreads
from siltmq._storage.tiers.store import ObjectStore, StoreError

# S3 takes at most 10,000 parts, each but the last of 5 MiB or more.
_PART_BYTES = 8 << 20
_MAX_PARTS = 10_000
_PARTS_IN_FLIGHT = 3
_UPLOADS = 2
_REQUESTS = 16
# A reader asks again by itself, while a failed part costs its whole upload.
_READING = Patience(attempt_s=20, retries=3, retrying_s=10)
_WRITING = Patience(attempt_s=120, retries=6, retrying_s=180)
_DEADLINE_S = 30.0
_ABORT_S = 2.0
_PAST_THE_END = re.compile(r"\b416 Range Not Satisfiable|Requested range was invalid")

T = TypeVar("T")


def open_store(url: str) -> ObjectStore:
    """Makes no request, so a broker can start while its store is down. Raises StartupError."""
    return _MountedStore(url) if url.lower().startswith("file:") else _CloudStore(url)


def part_bytes(size: int) -> int:
    return max(_PART_BYTES, -(-size // _MAX_PARTS))


class _Feed:
    """Hands chunks from the loop to an uploading thread, one at a time."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._chunks: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()
        self._taken = asyncio.Event()

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> bytes:
        chunk = self._chunks.get()
        if isinstance(chunk, Exception):
            raise chunk
        self._loop.call_soon_threadsafe(self._taken.set)
        return chunk

    async def pour(
        self, chunks: AsyncIterable[Bytes], size: int, upload: asyncio.Future[None]
    ) -> None:
        upload.add_done_callback(lambda _: self._taken.set())
        given = 0
        async for chunk in chunks:
            if upload.done():
                return
            given += len(chunk)
            if given > size:
                break
            self._taken.clear()
            self._chunks.put(bytes(chunk))
            await self._taken.wait()
        if given != size:
            raise ValueError(f"the chunks of an object of {size} bytes add up to {given}")
        self._chunks.put(StopIteration())

    def break_off(self) -> None:
        """Makes obstore abort the upload."""
        self._chunks.put(InterruptedError())


class _CloudStore:
    def __init__(self, url: str) -> None:
        self._reader = open_client(url, _READING)
        self._writer = open_client(url, _WRITING)
        self.url = url.rstrip("/")
        self._requests = RequestThreads(_REQUESTS)
        self._uploads = RequestThreads(_UPLOADS)

    async def put(self, name: str, chunks: AsyncIterable[Bytes], size: int) -> None:
        feed = _Feed()

        def request() -> None:
            with self._translating("write", name):
                self._put_blocking(name, feed, size)

        upload = await self._uploads.start(request)
        try:
            await feed.pour(chunks, size, upload)
            await upload
        except BaseException:
            feed.break_off()
            # Parts are billed until their upload is aborted, and the process may be about to exit.
            try:
                await asyncio.wait([upload], timeout=_ABORT_S)
            finally:
                if not upload.cancel() and not upload.cancelled():
                    upload.exception()
            raise

    async def read_into(self, name: str, buffer: memoryview, offset: int) -> int:
        wanted = len(buffer)

        def request() -> memoryview:
            try:
                return memoryview(self._reader.get_range(name, start=offset, length=wanted))
            except Exception as error:
                if _PAST_THE_END.search(str(error)):
                    return memoryview(b"")
                raise

        if not wanted:
            return 0
        # Copied here, since a thread could still write to the buffer after its caller has gone.
        data = await self._ask("read", name, request)
        if len(data) > wanted:
            raise StoreError(f"can't read {self.url}/{name}: more came than was asked for")
        buffer[: len(data)] = data
        return len(data)

    async def size(self, name: str) -> int:
        return await self._ask("read", name, lambda: self._reader.head(name)["size"])

    async def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            await self._ask("delete", name, lambda: self._delete_blocking(name))

    def _put_blocking(self, name: str, chunks: Iterator[bytes], size: int) -> None:
        self._writer.put(
            name,
            chunks,
            use_multipart=size > _PART_BYTES,
            chunk_size=part_bytes(size),
            max_concurrency=_PARTS_IN_FLIGHT,
        )

    def _delete_blocking(self, name: str) -> None:
        self._reader.delete(name)

    async def _ask(self, verb: str, name: str, request: Callable[[], T]) -> T:
        def translated() -> T:
            with self._translating(verb, name):
                return request()

        try:
            async with asyncio.timeout(_DEADLINE_S):
                return await self._requests.run(translated)
        except TimeoutError:
            message = f"can't {verb} {self.url}/{name}: no answer in {_DEADLINE_S:g} s"
            raise StoreError(message) from None

    @contextmanager
    def _translating(self, verb: str, name: str) -> Iterator[None]:
        """Runs on a request's thread, where the only other BaseException is a panic in Rust."""
        try:
            yield
        except BaseException as error:
            where = f"{self.url}/{name}"
            no_bucket = re.search("NoSuchBucket|ContainerNotFound", str(error))
            if isinstance(error, FileNotFoundError) and verb != "write" and not no_bucket:
                raise FileNotFoundError(errno.ENOENT, "No such object", where) from None
            raise StoreError(f"can't {verb} {where}: {reason(error)}") from None


class _MountedStore(_CloudStore):
    """obstore neither syncs a file nor removes what a crash leaves of one."""

    def _put_blocking(self, name: str, chunks: Iterator[bytes], size: int) -> None:
        super()._put_blocking(name, chunks, size)
        path = self._path(name)
        for each in (path, *path.parents[: name.count("/") + 2]):
            descriptor = os.open(each, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _delete_blocking(self, name: str) -> None:
        path = self._path(name)
        for unfinished in path.parent.glob(f"{glob.escape(path.name)}#*"):
            unfinished.unlink()
        super()._delete_blocking(name)

    def _path(self, name: str) -> Path:
        return (local_directory(self.url) or Path("/")) / name
