"""The brokers under test: how each is configured and launched."""

import compileall
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import siltmq
from bench import page_cache
from bench.errors import BenchError
from bench.java import jvm
from bench.memory_cap import memory_cap
from bench.pinned import BROKER_CORE, Pinned, Together, pinned
from bench.plan import Plan, WireProtocol
from bench.raw.connection import Connection
from tests.support import apache_kafka, apache_rocketmq
from tests.support.ports import free_port

_PATIENCE_SECONDS = 300
_REMOVALS_AT_ONCE = 32

_ROCKETMQ_SETTINGS = {
    # A pause of its compiler, its collector or the disk delays sends, and doesn't fail them.
    **dict.fromkeys(
        (
            "waitTimeMillsInSendQueue",
            "waitTimeMillsInPullQueue",
            "osPageCacheBusyTimeOutMills",
            "syncFlushTimeout",
        ),
        60_000,
    ),
    # It answers a pull of old messages as fully as one of new; the defaults are a quarter of this.
    "maxTransferCountOnMessageInDisk": 32,
    "maxTransferBytesOnMessageInDisk": 256 * 1024,
}

Commands = Mapping[str, list[str]]  # by the name of the process


class Ports(NamedTuple):
    kafka: int
    http: int
    rocketmq: int = 0


class Broker(Protocol):
    @property
    def name(self) -> str: ...

    def prepare(self, plan: Plan, directory: Path, ports: Ports) -> Commands:
        """Do the one-off set-up in an empty directory; return the commands that serve."""


@dataclass(frozen=True)
class Siltmq:
    settings: Mapping[str, str] = field(default_factory=dict)
    name: str = "siltmq"

    def with_settings(self, settings: Mapping[str, str]) -> Self:
        return replace(self, settings={**self.settings, **settings})

    def prepare(self, plan: Plan, directory: Path, ports: Ports) -> Commands:
        # pip does this for an installed package, and not for a checkout.
        compileall.compile_dir(Path(siltmq.__file__).parent, quiet=1)
        settings = [f"{name}={value}" for name, value in self.settings.items()]
        serve = [
            *(sys.executable, "-m", "siltmq", "serve"),
            f"--data-dir={directory}",
            f"--listen=127.0.0.1:{ports.kafka}",
            f"--http=127.0.0.1:{ports.http}",
            *(f"--set={setting}" for setting in (*settings, *plan.siltmq_settings)),
        ]
        if plan.protocol is WireProtocol.ROCKETMQ:
            serve.append(f"--rocketmq=127.0.0.1:{ports.rocketmq}")
        return {self.name: serve}


@dataclass(frozen=True)
class Kafka:
    name: str = "kafka"
    settings: Mapping[str, str] = field(default_factory=dict)
    # Roomier than its start script's, and touched ahead, so that neither GC nor paging slows it.
    heap: Sequence[str] = ("-Xms2G", "-Xmx2G", "-XX:+AlwaysPreTouch")

    def prepare(self, plan: Plan, directory: Path, ports: Ports) -> Commands:
        # Let the OS size its socket buffers, as it does siltmq's; the default is a fixed 100 KiB.
        settings = {"socket.send.buffer.bytes": "-1", "socket.receive.buffer.bytes": "-1"}
        settings.update(self.settings)
        protocol = "SSL" if has_tls(self) else "PLAINTEXT"
        command = apache_kafka.prepare(directory, ports.kafka, settings, self.heap, protocol)
        return {self.name: command}


@dataclass(frozen=True)
class Rocketmq:
    """A name server and a broker, which share a core."""

    name: str = "rocketmq"
    settings: Mapping[str, object] = field(default_factory=dict)
    heap: Sequence[str] = ("-Xms2G", "-Xmx2G")

    def prepare(self, plan: Plan, directory: Path, ports: Ports) -> Commands:
        if plan.network is None:
            raise BenchError(f"{self.name} runs only in a network of its own")
        settings = {**_ROCKETMQ_SETTINGS, **self.settings}
        options = (*apache_rocketmq.BROKER_JVM_OPTIONS, *jvm.ROCKETMQ_OPTIONS, *self.heap)
        return {
            f"{self.name}'s name server": apache_rocketmq.name_server_command(
                plan.network, directory, (*apache_rocketmq.SMALL_JVM, *jvm.ROCKETMQ_OPTIONS)
            ),
            self.name: apache_rocketmq.broker_command(plan.network, directory, settings, options),
        }


def has_tls(broker: Broker) -> bool:
    return "ssl.keystore.location" in getattr(broker, "settings", ())


class Target(Protocol):
    """What takes a load: one broker, or a cluster."""

    @property
    def address(self) -> str: ...

    @property
    def process(self) -> Pinned | Together: ...

    def connect(self) -> Connection: ...

    def drop_page_cache(self, *, above_bytes: int = 0) -> None: ...


@dataclass
class Launched:
    """A broker's directory and ports, which outlast its processes."""

    broker: Broker
    plan: Plan
    directory: Path
    cgroup_procs: Path | None
    ports: Ports = field(default_factory=lambda: Ports(free_port(), free_port(), free_port()))
    running: ExitStack = field(default_factory=ExitStack)
    processes: Mapping[str, Pinned] = field(init=False)
    launch_time: float = field(init=False)

    @property
    def address(self) -> str:
        """For the clients of the plan's protocol."""
        if isinstance(self.broker, Rocketmq):
            return apache_rocketmq.NAME_SERVER
        scheme = "SSL://" if has_tls(self.broker) else ""
        return f"{scheme}127.0.0.1:{getattr(self.ports, self.plan.protocol)}"

    @property
    def process(self) -> Pinned | Together:
        members = list(self.processes.values())
        return members[0] if len(members) == 1 else Together(members)

    def start(self, broker: Broker | None = None) -> None:
        """Launch it, or else `broker` in its place. It may not be listening yet."""
        commands = (broker or self.broker).prepare(self.plan, self.directory, self.ports)
        self.launch_time = time.monotonic()
        self.processes = {
            name: self.running.enter_context(
                pinned(name, command, BROKER_CORE, cgroup_procs=self.cgroup_procs)
            )
            for name, command in commands.items()
        }

    def kill(self) -> None:
        self.running.close()

    def restart(self, broker: Broker | None = None) -> None:
        """Stop it cleanly and start it again, which empties whatever it caches itself."""
        (process,) = self.processes.values()
        process.child.terminate()
        if status := process.child.wait(_PATIENCE_SECONDS):
            raise BenchError(f"{self.broker.name} stopped with status {status}")
        self.running.close()
        self.start(broker)
        self.connect().close()

    def connect(self, login: tuple[str, ...] = ()) -> Connection:
        """To its Kafka port. Waits until it listens."""
        self.await_port(self.ports.kafka)
        return Connection(f"127.0.0.1:{self.ports.kafka}", login)

    def await_port(self, port: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self.process.check_alive()
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                return
            time.sleep(0.005)
        raise BenchError(f"{self.broker.name} never listened")

    def files(self) -> list[Path]:
        return page_cache.files_under(self.directory)

    def drop_page_cache(self, *, above_bytes: int = 0) -> None:
        if isinstance(self.broker, Rocketmq):
            # It maps its log. Its indexes stay mapped, as Kafka's do.
            log = self.directory / "store" / "commitlog"
            page_cache.page_out(self.processes[self.broker.name].child.pid, log)
        page_cache.drop(self.directory, above_bytes)


@contextmanager
def data_directory(plan: Plan) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-data-", dir=plan.directory) as directory:
        try:
            yield Path(directory)
        finally:
            # A peer has files for each partition, and removing each may wait for the disk.
            leaves = [folder for folder, inner, _ in os.walk(directory) if not inner]
            with ThreadPoolExecutor(_REMOVALS_AT_ONCE) as threads:
                threads.map(shutil.rmtree, leaves)


@contextmanager
def launched(broker: Broker, plan: Plan, cap_bytes: int | None = None) -> Iterator[Launched]:
    """A broker on an empty directory. It may not be listening yet."""
    with (
        memory_cap(cap_bytes) if cap_bytes else nullcontext() as cgroup_procs,
        data_directory(plan) as directory,
    ):
        launch = Launched(broker, plan, directory, cgroup_procs)
        with launch.running:
            launch.start()
            yield launch


@contextmanager
def alone(broker: Launched, brokers: Iterable[Launched]) -> Iterator[None]:
    """Freeze any other RocketMQ, whose idle threads poll and would take from this one's core."""
    others = [each for each in brokers if each is not broker and isinstance(each.broker, Rocketmq)]
    with ExitStack() as stack:
        for process in (process for each in others for process in each.processes.values()):
            process.child.send_signal(signal.SIGSTOP)
            stack.callback(process.child.send_signal, signal.SIGCONT)
        yield
