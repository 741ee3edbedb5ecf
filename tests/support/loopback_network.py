"""A network namespace with nothing but loopback, for programs that listen on every address.

It needs root. It has no name, so it goes with the last process that uses it.
"""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self

from tests.support.programs import UnavailableError

_NEW_NETWORK = 0x40000000  # CLONE_NEWNET
_OWN_NAMESPACE = "/proc/thread-self/ns/net"


class LoopbackNetwork:
    def __init__(self) -> None:
        for program in ("ip", "nsenter"):
            if not shutil.which(program):
                raise UnavailableError(f"a network namespace needs {program} on PATH")
        try:
            with ThreadPoolExecutor(1) as thread:  # which stays in the namespace that it makes
                self._descriptor = thread.submit(_new_namespace).result()
        except (OSError, subprocess.CalledProcessError) as error:
            raise UnavailableError(f"can't make a network namespace; not root? {error}") from error

    @property
    def path(self) -> str:
        return f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @property
    def command_prefix(self) -> tuple[str, ...]:
        """Runs the rest of a command inside, with the same process id."""
        return "nsenter", f"--net={self.path}"

    @contextmanager
    def entered(self) -> Iterator[None]:
        """For this thread, and the threads and processes that it starts meanwhile."""
        home = os.open(_OWN_NAMESPACE, os.O_RDONLY)
        try:
            _call("setns", self._descriptor, _NEW_NETWORK)
            yield
        finally:
            _call("setns", home, _NEW_NETWORK)
            os.close(home)

    def close(self) -> None:
        os.close(self._descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _new_namespace() -> int:
    _call("unshare", _NEW_NETWORK)
    subprocess.run(["ip", "link", "set", "dev", "lo", "up"], check=True)
    return os.open(_OWN_NAMESPACE, os.O_RDONLY)


def _call(function: str, *arguments: int) -> None:
    """Python has these from 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")
