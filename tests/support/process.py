"""`siltmq serve` as a real process, for tests that kill, pause or restart it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future

SILTMQ = (sys.executable, "-m", "siltmq")

_READY = re.compile(
    r"is ready: Kafka on (\S+?)(?: \(.*?\))?, HTTP (?:on (https?)://(\S+)|off),"
    r"(?: RocketMQ on (\S+?)(?: \(.*?\))?,)?(?: RocketMQ gRPC on (\S+?)(?: \(.*?\))?,)?"
    r"(?: with TLS[^,]*,)? data in"
)
# The kernel kills the broker if the test run itself is killed.
DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "KILL") if shutil.which("setpriv") else ()
_PATIENCE_SECONDS = 60


def clean_environment(**variables):
    return {k: v for k, v in os.environ.items() if not k.startswith("SILTMQ_")} | variables


class BrokerProcess:
    """Starts on free loopback ports, and comes back on the same ones.

        with BrokerProcess(tmp_path, {"num.partitions": 3}) as broker:
            produce(broker.bootstrap_servers)
            broker.kill()
            broker.start()

    `settings` may be changed between starts. `log` holds the output of every start so far.
    """

    def __init__(
        self,
        data_dir,
        settings=None,
        *,
        arguments=(),
        environment=None,
        command=SILTMQ,
        host="127.0.0.1",
        rocketmq=False,
        rocketmq_grpc=False,
    ):
        self.data_dir = data_dir
        self.settings = dict(settings or {})
        self.bootstrap_servers = self._http = f"{host}:0"
        self.rocketmq_address = f"{host}:0" if rocketmq else None
        self.rocketmq_grpc_address = f"{host}:0" if rocketmq_grpc else None
        self._command = [*command, "serve", "--data-dir", data_dir, *arguments]
        self._environment = clean_environment(**(environment or {}))
        self._scheme = "http"
        self._lines = []
        self._output_changed = threading.Condition()
        self._process = None

    @property
    def address(self):
        host, _, port = self.bootstrap_servers.rpartition(":")
        return host.strip("[]"), int(port)

    @property
    def http_url(self):
        return f"{self._scheme}://{self._http}"

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def log(self):
        return "".join(self._lines)

    def launch(self):
        """Starts the process without waiting for it to be ready."""
        assert not self.running
        addresses = {
            "listen": self.bootstrap_servers,
            "http": self._http,
            "rocketmq": self.rocketmq_address,
            "rocketmq.grpc": self.rocketmq_grpc_address,
        }
        settings = {key: address for key, address in addresses.items() if address} | self.settings
        command = [*DIE_WITH_PARENT, *self._command]
        command += [f"--set={key}={value}" for key, value in settings.items()]
        self._first_line, self._output_ended = len(self._lines), False
        spawned = Future()
        self._watcher = threading.Thread(target=self._watch, args=(command, spawned), daemon=True)
        self._watcher.start()
        self._process = spawned.result()

    def start(self):
        self.launch()
        return self.wait_until_ready()

    def wait_until_ready(self):
        try:
            ready = self.wait_for_log(_READY)
        except BaseException:
            self.kill()
            raise
        self.bootstrap_servers, self._http = ready[1], ready[3] or "off"
        self._scheme = ready[2] or "http"
        self.rocketmq_address, self.rocketmq_grpc_address = ready[4], ready[5]
        return self

    def wait_for_log(self, pattern):
        """The first match in the output of the latest start."""

        def search():
            return re.search(pattern, "".join(self._lines[self._first_line :]))

        with self._output_changed:
            self._output_changed.wait_for(lambda: search() or self._output_ended, _PATIENCE_SECONDS)
        match = search()
        assert match, f"the broker never logged {pattern!r}:\n{self.log}"
        return match

    def stop(self, signal_number=signal.SIGTERM):
        """Sends the signal, waits for the process to end, and returns its exit status."""
        self._process.send_signal(signal_number)
        self.resume()
        return self.wait()

    def wait(self):
        """For the process to end by itself. Returns its exit status."""
        self._watcher.join(_PATIENCE_SECONDS)
        assert not self._watcher.is_alive(), f"the broker did not stop:\n{self.log}"
        return self._process.returncode

    def kill(self):
        self.stop(signal.SIGKILL)

    def pause(self):
        self._process.send_signal(signal.SIGSTOP)

    def resume(self):
        self._process.send_signal(signal.SIGCONT)

    def restart(self, signal_number=signal.SIGTERM):
        self.stop(signal_number)
        return self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.kill()
        print(self.log)  # pytest shows it if the test failed.

    def _watch(self, command, spawned):
        # The parent-death signal follows the spawning thread, so this one outlives the process.
        try:
            process = subprocess.Popen(
                command,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
        except OSError as error:
            spawned.set_exception(error)
            return
        spawned.set_result(process)
        with process:
            for line in process.stdout:
                with self._output_changed:
                    self._lines.append(line)
                    self._output_changed.notify_all()
        with self._output_changed:
            self._output_ended = True
            self._output_changed.notify_all()
