"""A worker of Kafka Connect, or MirrorMaker 2, as a process that a test may kill."""

import re
import signal
import subprocess
import time

from tests.support import programs
from tests.support.process import DIE_WITH_PARENT

PATIENCE_SECONDS = 240
_JVM_OPTIONS = (*programs.QUICK_START, "-Xmx512M", programs.QUIET_LOGS)


class ConnectProcess:
    """Runs `main_class` on a file of `properties`. `log` holds the output of every start."""

    def __init__(self, directory, classpath, main_class, properties):
        directory.mkdir()
        settings = directory / "settings.properties"
        settings.write_text(properties)
        java = [programs.java(), *_JVM_OPTIONS, "-cp", classpath]
        self._command = [*DIE_WITH_PARENT, *java, main_class, settings]
        self._log_path = directory / "output.log"

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def running(self):
        return self._process.poll() is None

    def complaints(self, *expected):
        """The warnings and errors that match none of the `expected` patterns."""
        lines = re.findall(r"^\[.*?\] (?:WARN|ERROR) .*", self.log, re.MULTILINE)
        return [line for line in lines if not any(re.search(each, line) for each in expected)]

    def start(self):
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)

    def stop(self, signal_number=signal.SIGTERM):
        self._process.send_signal(signal_number)
        self._process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        print(self.log)  # pytest shows it if the test failed.


def patiently(probe):
    """The first true result of `probe`. It asks seldom, as several JVMs share few cores."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.5)
    return result
