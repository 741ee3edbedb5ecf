"""A cluster of `siltmq serve` processes on a real etcd.

with RealCluster(tmp_path) as cluster:          # nodes 1, 2 and 3
    cluster.create_topic("orders", partitions=3)
    leader = cluster.leader_of("orders")
    cluster.kill(leader)
    cluster.start(leader)
    cluster.wait_until_in_sync()
"""

import re
import shutil
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.admin_requests import new_topic
from tests.support.data_requests import write
from tests.support.etcd_server import EtcdServer
from tests.support.observation import PATIENCE_SECONDS, eventually, is_paused
from tests.support.process import BrokerProcess
from tests.support.wire import WireClient

# Leaders and in-sync sets change only when a test stops a node, however slow the machine is.
STEADY = {
    "broker.session.timeout.ms": 60_000,
    "replica.lag.time.max.ms": 60_000,
    "auto.leader.rebalance.enable": "false",
}

_INTERNAL_SHARDS = "catalog", "coordinator"
_MOVED = "not_leader_or_follower", "leader_not_available"


class RealCluster:
    """`nodes` holds each node's `BrokerProcess` by its id. A node comes back on the same ports.

    `settings` are for all nodes, and `each(node_id)` gives further options of `add` for the first
    `size`. `etcd` is an `EtcdServer` that has not been entered. No node may log a traceback.
    Other `options`, such as `rocketmq=True`, go to every node's `BrokerProcess`.
    """

    def __init__(
        self, directory, size=3, settings=None, *, etcd=None, each=lambda node_id: {}, **options
    ):
        self.directory = Path(directory)
        self.etcd = etcd or EtcdServer(self.directory / "etcd")
        self.settings = dict(settings or {})
        self.nodes = {}
        self.tls = None
        """An SSLContext for `connect`."""
        self._first = {node_id: each(node_id) for node_id in range(1, size + 1)}
        self._options = options
        self._paused = set()

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.etcd)
            stack.callback(self._end_nodes)
            self.found()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()
        assert "Traceback" not in self.log

    def found(self):
        """Starts the first nodes on a running etcd, as entering does."""
        for node_id, options in self._first.items():
            self.define(node_id, **options)
        if self.nodes:
            self.start(*self.nodes)
            self.wait_for(self._can_spare_the_founder)
            self.wait_until_in_sync()

    @contextmanager
    def borrowed(self):
        """For one of the tests that share it. It is whole, whatever the one before has left."""
        self.etcd.resume()
        self.etcd.start()
        for node_id in list(self._paused):
            self.resume(node_id)
        self.start(*(node_id for node_id, node in self.nodes.items() if not node.running))
        self.wait_until_in_sync()
        lengths = {node_id: len(node.log) for node_id, node in self.nodes.items()}
        try:
            yield self
        finally:
            for node_id, node in self.nodes.items():
                print(f"---- node {node_id} ----\n{node.log[lengths.get(node_id, 0) :]}")

    @property
    def live(self):
        """The ids of the nodes that run and are not paused."""
        return [n for n, node in self.nodes.items() if node.running and n not in self._paused]

    @property
    def bootstrap_servers(self):
        return ",".join(node.bootstrap_servers for node in self.nodes.values())

    @property
    def rocketmq_address(self):
        """The name servers, as the Java client takes them."""
        return ";".join(filter(None, (node.rocketmq_address for node in self.nodes.values())))

    @property
    def rocketmq_grpc_address(self):
        return ";".join(filter(None, (node.rocketmq_grpc_address for node in self.nodes.values())))

    @property
    def http_urls(self):
        return {node_id: node.http_url for node_id, node in self.nodes.items()}

    @property
    def log(self):
        return "".join(f"---- node {n} ----\n{node.log}" for n, node in self.nodes.items())

    def define(self, node_id, settings=None, **options):
        """A node that is not started yet. `options` are those of `BrokerProcess`."""
        settings = self.etcd.settings | {"node.id": node_id} | self.settings | (settings or {})
        options = self._options | options
        self.nodes[node_id] = BrokerProcess(self.directory / f"node-{node_id}", settings, **options)
        return self.nodes[node_id]

    def add(self, node_id=None, settings=None, **options):
        """Starts a new node, and returns its id."""
        node_id = max(self.nodes, default=0) + 1 if node_id is None else node_id
        self.define(node_id, settings, **options).start()
        return node_id

    def start(self, *node_ids):
        """Side by side, since a node may wait for the others."""
        for node_id in node_ids:
            self.nodes[node_id].launch()
        for node_id in node_ids:
            self.nodes[node_id].wait_until_ready()

    def stop(self, node_id):
        """By SIGTERM. Returns the exit status."""
        self._paused.discard(node_id)
        return self.nodes[node_id].stop()

    def kill(self, *node_ids):
        """All are frozen first, so that none sees another go."""
        for node_id in node_ids:
            self.nodes[node_id].pause()
        for node_id in node_ids:
            self._paused.discard(node_id)
            self.nodes[node_id].kill()

    def pause(self, node_id):
        self._paused.add(node_id)
        self.nodes[node_id].pause()
        eventually(lambda: is_paused(self.nodes[node_id]))

    def resume(self, node_id):
        self._paused.discard(node_id)
        self.nodes[node_id].resume()

    def wipe(self, node_id):
        """Kills it, and loses its data."""
        self.kill(node_id)
        shutil.rmtree(self.nodes[node_id].data_dir)

    def connect(self, node_id=None):
        """A `WireClient` for that node, or for any that is live."""
        node = self.nodes[self.live[0] if node_id is None else node_id]
        return WireClient(node.bootstrap_servers, timeout_s=PATIENCE_SECONDS, tls=self.tls)

    def create_topic(self, name, partitions=1, settings=None, **fields):
        """Returns when all live nodes know it."""
        topics = [new_topic(name, partitions, settings, **fields)]
        with self.connect() as client:
            (result,) = client.ask("create_topics", 7, topics=topics, timeout=60_000).topics
        assert result.error_code == 0, result.error_message
        self.wait_for(lambda: all(name in self.topics(node_id) for node_id in self.live))

    def topics(self, via=None):
        """Metadata's partitions by topic, as the node `via` has them."""
        with self.connect(via) as client:
            return _partitions(client.ask("metadata", 12, topics=None))

    def leader_of(self, topic, partition=0, via=None):
        """-1 if there is none."""
        return self.topics(via)[topic][partition].leader_id

    def wait_for_leader(self, topic, partition=0):
        """A live one."""
        return self.wait_for(lambda: {self.leader_of(topic, partition)} & set(self.live)).pop()

    def ask_leader(self, ask, topic, partition=0):
        """`ask(client)` returns an answer with an `error_code`. A leader may move at any time."""

        def attempt():
            with self.connect(self.wait_for_leader(topic, partition)) as client:
                answer = ask(client)
            return answer.error_code.name not in _MOVED and answer

        return self.wait_for(attempt)

    def write(self, values, topic, partition=0, via=None, **options):
        """As one batch, to the leader that `via` knows. Returns the offset, or the error's name."""

        def attempt():
            if (leader := self.leader_of(topic, partition, via)) not in self.live:
                return None
            with self.connect(leader) as client:
                outcome = write(client, values, topic, partition, **options)
            return outcome not in _MOVED and [outcome]

        return self.wait_for(attempt)[0]

    def controller(self, via=None):
        """The leader of the catalog."""
        with self.connect(via) as client:
            return client.ask("metadata", 12, topics=[]).controller_id

    def coordinator(self, via=None):
        """The leader of all groups, or -1."""
        with self.connect(via) as client:
            return client.ask("find_coordinator", 3, key="any").node_id

    def is_in_sync(self):
        """All live nodes agree, and each partition has a leader and just its live replicas."""
        live, views = self.live, []
        for node_id in live:
            with self.connect(node_id) as client:
                reply = client.ask("metadata", 12, topics=None)
            if sorted(each.node_id for each in reply.brokers) != sorted(live):
                return False
            views.append((reply.controller_id, self.coordinator(node_id), _partitions(reply)))
        _, coordinator, topics = views[0]
        is_agreed = coordinator in live and all(view == views[0] for view in views)
        return is_agreed and all(
            each.leader_id in live and set(each.isr_nodes) == set(each.replica_nodes) & set(live)
            for partitions in topics.values()
            for each in partitions
        )

    def wait_until_in_sync(self):
        def probe():
            with suppress(ConnectionError):  # a node that was cut off may still turn clients away
                return self.is_in_sync()
            return False

        self.wait_for(probe)

    def wait_for(self, probe):
        """Returns the first true result of `probe`. It asks seldom, as nodes share few cores."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := probe()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.05)
        return result

    def _can_spare_the_founder(self):
        """The internal shards grow a moment after the nodes have come, and Metadata hides them."""
        log, others = self.log, min(3, len(self.nodes)) - 1
        if not others or "Founded cluster" not in log:
            return True
        grown = (rf"in-sync nodes of {name} are (\d+, ){{{others}}}" for name in _INTERNAL_SHARDS)
        return all(re.search(pattern, log) for pattern in grown)

    def _end_nodes(self):
        self.kill(*(node_id for node_id, node in self.nodes.items() if node.running))
        print(self.log)  # pytest shows it if the test failed.


def _partitions(reply):
    return {topic.name: topic.partitions for topic in reply.topics}
