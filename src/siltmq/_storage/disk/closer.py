"""Closes descriptors. The last close of a deleted file frees it, which may take a long time."""

import fcntl
import os
import queue
import signal
import threading
import time
from contextlib import suppress

# A multiple of any page's size, so that none is cut: a socket may still hold it from a sendfile.
STEP_BYTES = 8 << 20
_PAUSE_S = 0.02
_MOST_WAITING = 16


class Closer:
    def __init__(self) -> None:
        self.is_gentle = False
        """Free large files bit by bit. All at once, a disk that trims holds every fsync up."""
        # Unlike an executor, this queue may be used from a finaliser.
        self._descriptors: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._is_running = True
        self._thread = threading.Thread(None, self._serve, "siltmq-close", daemon=True)
        self._thread.start()

    def close(self, descriptor: int) -> None:
        with suppress(OSError):
            if self._is_running and not os.fstat(descriptor).st_nlink:
                self._descriptors.put(descriptor)
                return
        os.close(descriptor)

    def may_take_time(self, descriptor: int) -> bool:
        """Nobody waits for this file's space."""
        if not (self.is_gentle and self._is_running) or self._descriptors.qsize() > _MOST_WAITING:
            return False
        space = os.fstatvfs(descriptor)
        return os.fstat(descriptor).st_size > STEP_BYTES and space.f_bavail * 8 > space.f_blocks

    def stop(self) -> None:
        self._is_running = False
        self._descriptors.put(None)
        self._thread.join()

    def _serve(self) -> None:
        while (descriptor := self._descriptors.get()) is not None:
            with suppress(OSError):  # nothing of a deleted file is left to lose
                self._shrink(descriptor)
            with suppress(OSError):
                os.close(descriptor)

    def _shrink(self, descriptor: int) -> None:
        while self.may_take_time(descriptor) and _is_only_opener(descriptor):
            steps = (os.fstat(descriptor).st_size - 1) // STEP_BYTES
            os.ftruncate(descriptor, steps * STEP_BYTES)
            time.sleep(_PAUSE_S)


def _is_only_opener(descriptor: int) -> bool:
    """Linux grants a write lease only if nobody else, in any process, has the file open."""
    if not hasattr(fcntl, "F_SETLEASE"):
        return False
    # Whoever opens it during the lease raises this signal, and the usual one ends the process.
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except OSError:
        return False
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return True
