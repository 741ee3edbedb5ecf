"""A running cluster, whose nodes can fail and return. They start on both cores."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from bench import page_cache
from bench.brokers import Commands, Ports, data_directory
from bench.cluster.kinds import Cluster, Site, Sites
from bench.cluster.layout import Layout
from bench.errors import BenchError
from bench.pinned import BOTH_CORES, BROKER_CORE, Pinned, Together, pinned
from bench.plan import Plan
from bench.raw.connection import Connection
from tests.support.ports import free_port

_PATIENCE_SECONDS = 300
_POLL_SECONDS = 0.25

T = TypeVar("T")


@dataclass
class Node:
    number: int
    commands: Commands
    running: ExitStack = field(default_factory=ExitStack)
    processes: Sequence[Pinned] = ()

    def start(self) -> None:
        self.processes = [
            self.running.enter_context(pinned(f"{name} {self.number}", command, BROKER_CORE))
            for name, command in self.commands.items()
        ]
        Together(self.processes).move_to(BOTH_CORES)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)  # all at once, before waiting for any
        self.running.close()
        self.processes = ()

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def revive(self) -> None:
        """After either fault, or none."""
        if self.processes:
            self._signal(signal.SIGCONT)
        else:
            self.start()

    def _signal(self, number: int) -> None:
        for process in self.processes:
            process.child.send_signal(number)


@dataclass(frozen=True)
class Nodes:
    cluster: Cluster
    directory: Path
    sites: Sites
    nodes: dict[int, Node]

    @property
    def address(self) -> str:
        return ",".join(site.address for site in self.sites.values())

    @property
    def process(self) -> Together:
        return Together([each for node in self.nodes.values() for each in node.processes])

    def connect(self) -> Connection:
        return Connection(next(iter(self.sites.values())).address)

    def drop_page_cache(self, *, above_bytes: int = 0) -> None:
        page_cache.drop(self.directory, above_bytes)

    def await_members(self) -> None:
        self._await("formed", lambda: self._all_see(lambda seen: {*seen.nodes} == {*self.nodes}))

    def heal(self) -> None:
        """Bring every node back, into sync, and to lead its share of the partitions."""
        for node in self.nodes.values():
            node.revive()
        self._await("came into sync", self._is_in_sync)

        def is_balanced() -> bool:
            self.cluster.restore_leaders(self.sites)
            return self._all_see(Layout.has_preferred_leaders) and self._is_in_sync()

        self._await("restored its leaders", is_balanced)

    def check_in_sync(self) -> None:
        if not self._is_in_sync():
            raise BenchError("a replica fell out of sync, so the round wrote too few copies")

    def choose_victim(self) -> Node:
        """A leader of partitions and not of the consensus, which would add a second election."""
        spared = self._await("had a controller", lambda: self.cluster.consensus_leader(self.sites))
        return self.nodes[Layout.ask(self.sites[spared].address).busiest_leader(spared=spared)]

    def await_failover(self, victim: Node) -> None:
        def is_over() -> bool:
            return self._all_see(lambda seen: seen.does_without(victim.number), but=victim.number)

        self._await(f"did without node {victim.number}", is_over)

    def _is_in_sync(self) -> bool:
        return self._all_see(lambda seen: seen.is_in_sync(list(self.nodes)))

    def _all_see(self, condition: Callable[[Layout], bool], but: int | None = None) -> bool:
        addresses = [site.address for number, site in self.sites.items() if number != but]
        return all(condition(Layout.ask(address)) for address in addresses)

    def _await(self, what: str, answer: Callable[[], T | None]) -> T:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self.process.check_alive()
            with suppress(ConnectionError, TimeoutError):  # a node that is still starting
                if answered := answer():
                    return answered
            time.sleep(_POLL_SECONDS)
        raise BenchError(f"the cluster never {what}")


@contextmanager
def formed(cluster: Cluster, plan: Plan, size: int) -> Iterator[Nodes]:
    """A cluster on empty directories, whose nodes all know each other."""
    with ExitStack() as stack:
        directory = stack.enter_context(data_directory(plan))
        sites = _sites(directory, size)
        nodes = {number: Node(number, cluster.prepare(plan, number, sites)) for number in sites}
        for node in nodes.values():
            stack.enter_context(node.running)
            node.start()
        running = Nodes(cluster, directory, sites, nodes)
        running.await_members()
        yield running


def _sites(directory: Path, size: int) -> Sites:
    ports: set[int] = set()
    while len(ports) < 4 * size:
        ports.add(free_port())
    sites = {}
    for node in range(1, size + 1):
        home = directory / f"node-{node}"
        home.mkdir()
        sites[node] = Site(home, Ports(ports.pop(), ports.pop()), ports.pop(), ports.pop())
    return sites
