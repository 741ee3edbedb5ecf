"""Runs an etcd and three nodes on loopback, until Ctrl-C or SIGTERM."""

import argparse
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tests.support import programs
from tests.support.certificates import Authority

HOST = "127.0.0.1"
NODES = 1, 2, 3
# A node's lanes take the ports from 2 below its name server's to 33 above.
ROCKETMQ_STRIDE = 40

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
# The kernel stops the programs if this one is killed.
_DIE_WITH_PARENT = ("setpriv", "--pdeathsig", "TERM") if shutil.which("setpriv") else ()
_ROCKETMQ_CLIENTS = {
    "--rocketmq": "Classic RocketMQ clients have the name servers",
    "--rocketmq-grpc": "RocketMQ's 5.x clients have the endpoints",
}
_POLL_S = 0.05
_STOP_S = 30


class LaunchError(Exception):
    """Ends the run with one line."""


class Program:
    def __init__(self, name: str, command: Sequence[str], log: Path, ready_words: bytes) -> None:
        self.name = name
        self.log = log
        self.process: subprocess.Popen[bytes] | None = None
        self._command = command
        self._ready_words = ready_words
        self._log_start = 0

    @property
    def has_ended(self) -> bool:
        return self.process is not None and self.process.poll() is not None

    @property
    def is_ready(self) -> bool:
        return self._ready_words in self._output()

    def start(self) -> None:
        # Settings that are meant for another broker or etcd would clash with the flags.
        variables = {k: v for k, v in os.environ.items() if not k.startswith(("SILTMQ_", "ETCD_"))}
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.process = subprocess.Popen(
                [*_DIE_WITH_PARENT, *self._command],
                # Before 3.5, etcd runs on ARM only if it is told to.
                env=variables | {"ETCD_UNSUPPORTED_ARCH": "arm64"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Or Ctrl-C would stop etcd before the nodes.
                start_new_session=True,
            )

    def describe_end(self) -> str:
        assert self.process
        if (status := self.process.returncode) < 0:
            return f"{self.name} was ended by {signal.Signals(-status).name}"
        if status == 0:
            return f"{self.name} has stopped"
        last_words = self._output().decode(errors="replace").strip().rpartition("\n")[2]
        return f"{self.name} has failed, see {self.log}: {last_words}"

    def _output(self) -> bytes:
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read()


class LocalCluster:
    def __init__(self, options: argparse.Namespace, etcd: str) -> None:
        self.is_stopping = self.wants_restart = False
        self._options = options
        self._directory: Path = options.dir
        self._authority = Authority(self._directory, "tls") if options.tls else None
        self._tls_settings = self._authority.broker_settings() if self._authority else {}
        self._etcd_url = f"http://{HOST}:{options.etcd_port}"
        peer_url = f"http://{HOST}:{options.etcd_port + 1}"
        command = [etcd, "--name=local", f"--data-dir={self._directory / 'etcd'}"]
        command += [f"--{f}-client-urls={self._etcd_url}" for f in ("listen", "advertise")]
        command += [f"--{f}-peer-urls={peer_url}" for f in ("listen", "initial-advertise")]
        command += [f"--initial-cluster=local={peer_url}", "--auto-compaction-retention=1h"]
        # With one member there is nobody to hear from, and a restart waits this long.
        command += ["--heartbeat-interval=20", "--election-timeout=200"]
        self._etcd = Program(
            "etcd", command, self._directory / "etcd.log", b"ready to serve client"
        )
        self._nodes = [
            Program(
                f"node {node}",
                [sys.executable, "-m", "siltmq", *self._serve_arguments(node)],
                self._directory / f"node-{node}.log",
                b" is ready: ",
            )
            for node in NODES
        ]

    def run(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        try:
            if self._start([self._etcd]) and self._start(self._nodes):
                self._introduce()
                self._watch()
        finally:
            _stop(self._nodes)
            _stop([self._etcd])
        print(
            f"Stopped. The next run finds the data again; delete {self._directory} to start anew."
        )

    def _start(self, group: Sequence[Program]) -> bool:
        """False if the user has stopped it meanwhile."""
        for program in group:
            program.start()
        while not (self.is_stopping or all(program.is_ready for program in group)):
            if failed := next((each for each in (self._etcd, *group) if each.has_ended), None):
                raise LaunchError(failed.describe_end())
            time.sleep(_POLL_S)
        return not self.is_stopping

    def _watch(self) -> None:
        everything, starting = [self._etcd, *self._nodes], list[Program]()
        while not self.is_stopping:
            wants_restart, self.wants_restart = self.wants_restart, False
            for program in everything:
                if program.has_ended:
                    hint = f"To start it again: kill -USR1 {os.getpid()}"
                    print(f"{program.describe_end()}. The others go on. {hint}")
                    program.process = None
                if wants_restart and not program.process:
                    program.start()
                    starting.append(program)
                if program in starting and program.process and program.is_ready:
                    print(f"{program.name} is back, with pid {program.process.pid}.")
                    starting = [each for each in starting if each is not program]
            time.sleep(_POLL_S)

    def _addresses(self, node: int) -> tuple[str, str]:
        """For Kafka and for HTTP."""
        kafka_port, http_port = self._options.kafka_port, self._options.http_port
        return f"{HOST}:{kafka_port + node - 1}", f"{HOST}:{http_port + node - 1}"

    def _serve_arguments(self, node: int) -> list[str]:
        kafka, http = self._addresses(node)
        joining = "--etcd", self._etcd_url, "--node-id", str(node)
        data_dir = str(self._directory / f"node-{node}")
        listeners = ["--listen", kafka, "--http", http]
        listeners += [word for pair in self._rocketmq_addresses(node).items() for word in pair]
        tls = [f"--set={key}={value}" for key, value in self._tls_settings.items()]
        return ["serve", *joining, *listeners, "--data-dir", data_dir, *tls]

    def _rocketmq_addresses(self, node: int) -> dict[str, str]:
        """By flag, for the listeners that are on."""
        series = {
            "--rocketmq": (self._options.rocketmq_port, ROCKETMQ_STRIDE),
            "--rocketmq-grpc": (self._options.rocketmq_grpc_port, 1),
        }
        return {
            flag: f"{HOST}:{first + (node - 1) * stride}"
            for flag, (first, stride) in series.items()
            if first is not None
        }

    def _introduce(self) -> None:
        siltmq = shlex.quote(os.path.relpath(Path(sys.executable).with_name("siltmq")))
        pids = [each.process.pid for each in (self._etcd, *self._nodes) if each.process]
        servers = ",".join(self._addresses(node)[0] for node in NODES)
        server = f"--server {self._addresses(1)[1]}"
        scheme, settings = "http", f"bootstrap.servers={servers}"
        if self._authority:
            scheme, trusted = "https", shlex.quote(self._authority.file)
            server += f" --ca-file {trusted}"
            settings += f" and security.protocol=SSL. All clients must trust {trusted}"
        rows = [
            f"  node {node}  Kafka {kafka}  HTTP {scheme}://{http}  pid {pids[node]}"
            for node in NODES
            for kafka, http in [self._addresses(node)]
        ]
        print(
            f"A cluster of three nodes is ready. Its data and logs are in {self._directory}.",
            "",
            *rows,
            f"  etcd    {self._etcd_url}  pid {pids[0]}",
            "",
            f"Kafka clients connect with {settings}",
            *(
                f"{clients} {';'.join(self._rocketmq_addresses(node)[flag] for node in NODES)}"
                for flag, clients in _ROCKETMQ_CLIENTS.items()
                if flag in self._rocketmq_addresses(1)
            ),
            "",
            "In another terminal, try:",
            f"  echo hello | {siltmq} produce demo {server}",
            f"  {siltmq} consume demo --to-end {server}",
            f"  {siltmq} cluster status {server}",
            f"  kill -KILL {pids[2]}    # node 2; then the three above again",
            "",
            "To add a fourth node, give it its share, and take it out again:",
            f"  {siltmq} {shlex.join(self._serve_arguments(4))}",
            f"  {siltmq} cluster rebalance {server}",
            f"  {siltmq} cluster drain 4 {server}",
            "",
            "Ctrl-C stops etcd and the three nodes.",
            sep="\n",
        )


def _stop(group: Sequence[Program]) -> None:
    processes = [program.process for program in group if program.process]
    for process in processes:
        process.terminate()
        process.send_signal(signal.SIGCONT)  # the user may have paused it
    for process in processes:
        try:
            process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _check_ports(options: argparse.Namespace) -> None:
    wanted: dict[int, str] = {}
    classic = options.rocketmq_port
    for flag, first, count in (
        ("--kafka-port", options.kafka_port, len(NODES)),
        ("--http-port", options.http_port, len(NODES)),
        ("--etcd-port", options.etcd_port, 2),
        ("--rocketmq-port", classic and classic - 2, ROCKETMQ_STRIDE * len(NODES)),
        ("--rocketmq-grpc-port", options.rocketmq_grpc_port, len(NODES)),
    ):
        for port in () if first is None else range(first, first + count):
            if not 0 < port < 1 << 16:
                raise LaunchError(f"{flag}: there is no port {port}")
            if wanted.setdefault(port, flag) != flag:
                raise LaunchError(f"{wanted[port]} and {flag} both need port {port}")
            try:
                socket.create_server((HOST, port)).close()
            except OSError as error:
                raise LaunchError(
                    f"cannot use port {port}: {os.strerror(error.errno or 0)}. Stop what has it,"
                    f" or choose {count} other ports with ARGS='{flag} FIRST'"
                ) from None


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make cluster ARGS=",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--dir", type=Path, default="siltmq-cluster", help="for data and logs")
    parser.add_argument("--kafka-port", type=int, default=9092, help="the first of three")
    parser.add_argument("--http-port", type=int, default=9080, help="the first of three")
    parser.add_argument(
        "--rocketmq-port", type=int, help="turns it on; the first of three, 40 apart"
    )
    parser.add_argument("--rocketmq-grpc-port", type=int, help="turns it on; the first of three")
    parser.add_argument("--tls", action="store_true", help="with a new, throw-away authority")
    # Not etcd's usual one, which a real etcd may have.
    parser.add_argument("--etcd-port", type=int, default=9070, help="the first of two")
    return parser.parse_args()


def main() -> int:
    options = _parse_options()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    try:
        _check_ports(options)
        cluster = LocalCluster(options, programs.etcd())
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: setattr(cluster, "is_stopping", True))
        signal.signal(signal.SIGUSR1, lambda *_: setattr(cluster, "wants_restart", True))
        cluster.run()
    except (LaunchError, programs.UnavailableError, OSError) as error:
        print(f"make cluster: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:  # while etcd is being fetched
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
