"""One of the programs in applications/ as a process, to be killed or frozen."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support import programs
from tests.support.process import DIE_WITH_PARENT

_SOURCES = Path(__file__).with_name("applications")


class Application:
    """`program` is a file's name, and `settings` follow its `arguments`."""

    def __init__(self, directory, program, arguments, settings):
        directory.mkdir()
        self._log_path = directory / "log"
        pairs = [f"{name}={value}" for name, value in settings.items()]
        self._command = [*DIE_WITH_PARENT, *_runner(program, directory), *arguments, *pairs]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        print(f"---- {self._log_path} ----\n{self.log}")  # pytest shows it if the test failed.

    @property
    def log(self):
        """Of every start so far."""
        return self._log_path.read_text()

    def start(self):
        with self._log_path.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self):
        self._process.kill()
        self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def check_has_not_given_up(self):
        assert self._process.poll() in (None, -signal.SIGKILL), self.log[-3000:]


def _runner(program, directory):
    source = _SOURCES / program
    if source.suffix == ".py":
        return [sys.executable, source]
    classpath = programs.require(lambda: programs.compiled_classpath(_SOURCES))
    scratch = f"-Djava.io.tmpdir={directory}"  # RocksDB leaves its library there when killed
    options = [*programs.QUICK_START, programs.QUIET_LOGS, scratch, "-cp", classpath]
    return [programs.java(), *options, source.stem]
