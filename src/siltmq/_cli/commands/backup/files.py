"""The files of `siltmq backup`: it downloads one, or opens one and unpacks it."""

import asyncio
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import IO

from siltmq._cli.client.remote import Remote
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.progress import byte_progress
from siltmq._cli.terminal.stopping import sigterm_as_ctrl_c
from siltmq._clock import system_clock
from siltmq._storage.backup.reader import ArchiveReader

# The file may share a disk with the broker, whose own syncs then queue behind this much.
_SYNC_BYTES = 4 << 20

Read = Callable[[int], bytes]


def download(
    remote: Remote, wanted: Mapping[str, object], path: Path, *, may_overwrite: bool
) -> ArchiveReader:
    _require_vacant(path, may_overwrite)
    with (
        sigterm_as_ctrl_c(),
        _appearing(path, may_overwrite) as file,
        remote.stream("backup", wanted, "application/x-tar") as response,
        byte_progress("Backing up", total_bytes := response.length) as show,
    ):

        def copy(size: int) -> bytes:
            data = b""
            with suppress(OSError, HTTPException):
                data = response.read(size)
            _write(file, data, path)
            if len(data) < size and file.tell() != total_bytes:
                why = _why_it_failed(remote, response.getheader("siltmq-backup-id"))
                raise CommandError(f"the backup has failed, and nothing was kept: {why}")
            return data

        archive = ArchiveReader(_shown(copy, show), "the broker's data")
        archive.verify()
    return archive


@contextmanager
def opened(path: Path, doing: str) -> Iterator[ArchiveReader]:
    with ExitStack() as stack:
        is_input = str(path) == "-"
        file = sys.stdin.buffer if is_input else stack.enter_context(path.open("rb"))
        show = stack.enter_context(byte_progress(doing, os.fstat(file.fileno()).st_size or None))
        yield ArchiveReader(_shown(file.read, show), "the input" if is_input else str(path))


def unpack(archive: ArchiveReader, paths: Sequence[Path], *, keeps_cluster_id: bool) -> str:
    from siltmq._broker.backup.restoring import restore
    from siltmq._storage.disk.local import LocalDisk

    async def run() -> str:
        with closing(LocalDisk()) as disk:
            return await restore(
                disk, archive, paths, system_clock, random.Random(), keeps_id=keeps_cluster_id
            )

    return asyncio.run(run())


def _shown(read: Read, show: Callable[[int], None]) -> Read:
    done_bytes = 0

    def read_and_show(size: int) -> bytes:
        nonlocal done_bytes
        data = read(size)
        done_bytes += len(data)
        show(done_bytes)
        return data

    return read_and_show


def _why_it_failed(remote: Remote, backup_id: str | None) -> str:
    """A reply that has begun can only be cut short, so the reason has to be asked for."""
    remote.hang_up()
    with suppress(CommandError, KeyError, TypeError):
        latest = remote.get("backup")["latest"]
        if latest["id"] == backup_id and latest["error"]:
            return str(latest["error"])
    return "the connection to the broker broke"


def _require_vacant(path: Path, may_overwrite: bool) -> None:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise CommandError(f"{path} is no regular file, and a backup is written only to one")
    if os.path.lexists(path) and not may_overwrite:
        raise CommandError(f"{path} exists; give another name, or --overwrite")


@contextmanager
def _appearing(path: Path, may_overwrite: bool) -> Iterator[IO[bytes]]:
    """A private file, which takes its name only if the block ends well."""
    try:
        descriptor, draft = tempfile.mkstemp(".partial", ".siltmq-backup-", path.parent)
    except OSError as error:
        raise CommandError(f"cannot write in {path.parent}: {error.strerror}") from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        _require_vacant(path, may_overwrite)
        Path(draft).replace(path)
    except BaseException:
        Path(draft).unlink(missing_ok=True)
        raise
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


def _write(file: IO[bytes], data: bytes, path: Path) -> None:
    """In synced parts that leave the page cache, which may be the broker's too."""
    try:
        file.write(data)
        if file.tell() % _SYNC_BYTES < len(data):
            file.flush()
            os.fsync(file.fileno())
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
