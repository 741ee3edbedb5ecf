"""The brokers under test: how each is configured and launched."""

import compileall
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import siltmq
from bench.memory_cap import memory_cap
from bench.pinned import BROKER_CORE, BenchError, Pinned, Together, pinned
from bench.plan import Plan
from bench.raw.connection import Connection
from tests.support import apache_kafka
from tests.support.ports import free_port

_PATIENCE_SECONDS = 300


class Ports(NamedTuple):
    kafka: int
    http: int


class Broker(Protocol):
    @property
    def name(self) -> str: ...

    def prepare(self, plan: Plan, directory: Path, ports: Ports) -> list[str]:
        """Do the one-off set-up in an empty directory; return the command that serves."""


@dataclass(frozen=True)
class Siltmq:
    settings: Mapping[str, str] = field(default_factory=dict)
    name: str = "siltmq"

    def with_settings(self, settings: Mapping[str, str]) -> Self:
        return replace(self, settings={**self.settings, **settings})

    def prepare(self, plan: Plan, directory: Path, ports: Ports) -> list[str]:
        # pip does this for an installed package, and not for a checkout.
        compileall.compile_dir(Path(siltmq.__file__).parent, quiet=1)
        settings = [f"{name}={value}" for name, value in self.settings.items()]
        return [
            *(sys.executable, "-m", "siltmq", "serve"),
            f"--data-dir={directory}",
            f"--listen=127.0.0.1:{ports.kafka}",
            f"--http=127.0.0.1:{ports.http}",
            *(f"--set={setting}" for setting in (*settings, *plan.siltmq_settings)),
        ]


@dataclass(frozen=True)
class Kafka:
    name: str = "kafka"
    settings: Mapping[str, str] = field(default_factory=dict)
    # Roomier than its start script's, and touched ahead, so that neither GC nor paging slows it.
    heap: Sequence[str] = ("-Xms2G", "-Xmx2G", "-XX:+AlwaysPreTouch")

    def prepare(self, plan: Plan, directory: Path, ports: Ports) -> list[str]:
        # Let the OS size its socket buffers, as it does siltmq's; the default is a fixed 100 KiB.
        settings = {"socket.send.buffer.bytes": "-1", "socket.receive.buffer.bytes": "-1"}
        settings.update(self.settings)
        return apache_kafka.prepare(directory, ports.kafka, settings, self.heap)


class Target(Protocol):
    """What takes a load: one broker, or a cluster."""

    @property
    def address(self) -> str: ...

    @property
    def process(self) -> Pinned | Together: ...

    def drop_page_cache(self, *, above_bytes: int = 0) -> None: ...


@dataclass
class Launched:
    """A broker's directory and ports, which outlast its processes."""

    broker: Broker
    plan: Plan
    directory: Path
    cgroup_procs: Path | None
    ports: Ports = field(default_factory=lambda: Ports(free_port(), free_port()))
    running: ExitStack = field(default_factory=ExitStack)
    process: Pinned = field(init=False)
    launch_time: float = field(init=False)

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.ports.kafka}"

    def start(self, broker: Broker | None = None) -> None:
        """Launch it, or else `broker` in its place. It may not be listening yet."""
        broker = broker or self.broker
        command = broker.prepare(self.plan, self.directory, self.ports)
        self.launch_time = time.monotonic()
        self.process = self.running.enter_context(
            pinned(broker.name, command, BROKER_CORE, cgroup_procs=self.cgroup_procs)
        )

    def kill(self) -> None:
        self.running.close()

    def restart(self, broker: Broker | None = None) -> None:
        """Stop it cleanly and start it again, which empties whatever it caches itself."""
        self.process.child.terminate()
        if status := self.process.child.wait(_PATIENCE_SECONDS):
            raise BenchError(f"{self.broker.name} stopped with status {status}")
        self.running.close()
        self.start(broker)
        self.connect().close()

    def connect(self) -> Connection:
        """Waits until it listens."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self.process.check_alive()
            with suppress(ConnectionRefusedError):
                return Connection(self.address)
            time.sleep(0.005)
        raise BenchError(f"{self.broker.name} never listened")

    def files(self) -> list[Path]:
        return _files(self.directory)

    def drop_page_cache(self, *, above_bytes: int = 0) -> None:
        drop_page_cache(self.directory, above_bytes)


def drop_page_cache(directory: Path, above_bytes: int) -> None:
    """Free the clean pages of the files under it."""
    for path in _files(directory):
        with suppress(FileNotFoundError):
            if path.stat().st_size > above_bytes:
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _files(directory: Path) -> list[Path]:
    return [Path(folder, name) for folder, _, names in os.walk(directory) for name in names]


@contextmanager
def launched(broker: Broker, plan: Plan, cap_bytes: int | None = None) -> Iterator[Launched]:
    """A broker on an empty directory. It may not be listening yet."""
    with (
        memory_cap(cap_bytes) if cap_bytes else nullcontext() as cgroup_procs,
        tempfile.TemporaryDirectory(prefix="bench-data-", dir=plan.directory) as directory,
    ):
        launch = Launched(broker, plan, Path(directory), cgroup_procs)
        with launch.running:
            launch.start()
            yield launch
