"""Appends the audit log to `audit.file` from a thread, and rotates it."""

import asyncio
import json
import logging
import os
import stat
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from siltmq._errors import StartupError
from siltmq._loop.tasks import Chore

log = logging.getLogger(__name__)

MAX_WAITING_BYTES = 16 << 20


class AuditFile:
    def __init__(self, path: Path, max_bytes: int, kept_files: int) -> None:
        self.problem: str | None = None
        self._path = path
        self._max_bytes = max_bytes
        self._kept_files = kept_files
        self._waiting: list[str] = []
        self._waiting_bytes = self._lost = 0
        self._is_closed = False
        try:
            self._append([])
        except OSError as error:
            raise StartupError(f"cannot write audit.file {path}: {error.strerror}") from None
        self._thread = ThreadPoolExecutor(1, "siltmq-audit")
        self._writing = Chore(self._write_waiting, self._fail)

    def add(self, line: str) -> None:
        if self._is_closed:
            return
        if self._waiting_bytes < MAX_WAITING_BYTES:
            self._waiting.append(line)
            self._waiting_bytes += len(line)
        else:
            self._lost += 1
        self._writing.start()

    async def close(self) -> None:
        await self._writing.finish()
        self._is_closed = True
        self._thread.shutdown()

    async def _write_waiting(self) -> None:
        while lines := self._waiting:
            lost, self._waiting, self._waiting_bytes, self._lost = self._lost, [], 0, 0
            notice = [json.dumps({"action": "audit", "outcome": "lost", "repeats": lost})]
            try:
                await asyncio.get_running_loop().run_in_executor(
                    self._thread, self._append, lines + notice if lost else lines
                )
                self.problem = None
            except OSError as error:
                self._lost += lost + len(lines)
                self._fail(error)

    def _fail(self, error: Exception) -> None:
        if not self.problem:
            log.error("Cannot write audit.file %s: %s", self._path, error)
        self.problem = f"cannot write audit.file {self._path}"

    def _append(self, lines: list[str]) -> None:
        """The file is opened each time, so that another program may move it away."""
        waiting = deque(f"{line}\n".encode() for line in lines)
        while True:
            with open(self._path, "ab", opener=_open_privately) as file:
                if not stat.S_ISREG(os.lstat(self._path).st_mode):  # such as /dev/stdout
                    file.writelines(waiting)
                    return
                size = os.fstat(file.fileno()).st_size
                if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # a write was cut short
                    size += file.write(b"\n")
                while waiting and (not size or size + len(waiting[0]) <= self._max_bytes):
                    size += file.write(waiting.popleft())
                file.flush()
                os.fsync(file.fileno())
            if not waiting:
                return
            self._rotate()

    def _rotate(self) -> None:
        for number in range(self._kept_files - 1, 0, -1):
            with suppress(FileNotFoundError):
                Path(f"{self._path}.{number}").replace(f"{self._path}.{number + 1}")
        self._path.replace(f"{self._path}.1")


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_WRONLY | os.O_RDWR, 0o600)
