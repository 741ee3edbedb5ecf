"""Makes a broker's files cold, and leaves the rest of the machine's page cache alone."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

_PROCESS_MADVISE = 440  # the system call's number, on every architecture but Alpha
_MADV_PAGEOUT = 21


def files_under(directory: Path) -> list[Path]:
    return [Path(folder, name) for folder, _, names in os.walk(directory) for name in names]


def drop(directory: Path, above_bytes: int) -> None:
    """Free the clean pages of the files under it, except those that a process has mapped."""
    for path in files_under(directory):
        with suppress(FileNotFoundError):
            if path.stat().st_size > above_bytes:
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def page_out(pid: int, directory: Path) -> None:
    """Take the pages of the files under it from the process that maps them. It needs root."""
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    process = os.pidfd_open(pid)
    try:
        for mapping in Path(f"/proc/{pid}/maps").read_text().splitlines():
            if f" {directory}/" in mapping:
                start, end = (int(each, 16) for each in mapping.split()[0].split("-"))
                span = (ctypes.c_size_t * 2)(start, end - start)
                one = ctypes.c_size_t(1)
                if syscall(_PROCESS_MADVISE, process, span, one, _MADV_PAGEOUT, 0) < 0:
                    raise OSError(f"process_madvise: {os.strerror(ctypes.get_errno())}")
    finally:
        os.close(process)
