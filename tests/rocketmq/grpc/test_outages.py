"""Java's and Python's clients go on, in order, when a broker is killed."""

import signal
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.rocketmq.grpc.java_programs import java_program
from tests.rocketmq.grpc.python_stage import Stage
from tests.support.observation import eventually
from tests.support.process import BrokerProcess
from tests.support.real_cluster import RealCluster
from tests.support.rest import Api
from tests.support.rocketmq_grpc import Stubs, code_of

SETTINGS = {
    "num.partitions": 3,
    "group.share.min.record.lock.duration.ms": 1000,
    "group.share.record.lock.duration.ms": 2000,
    "broker.session.timeout.ms": 2000,
}
KEYS = "abcdef"
pytestmark = pytest.mark.filterwarnings("ignore:The 'warn' method:DeprecationWarning")


class Traffic:
    """Each client sends FIFO messages to a topic of its own, and consumes them."""

    def __init__(self, java, stage):
        self._java, self._stage, self._rounds = java, stage, 0
        self._got = {"java": [], "python": []}
        self._producer = stage.producer()
        stage.push(lambda message: not self._got["python"].append(message.body.decode()))
        threading.Thread(target=self._read_java, daemon=True).start()

    def send_round(self):
        self._rounds += 1
        for key in KEYS:
            print(text := f"{key} {self._rounds}", file=self._java.stdin)
            message = self._stage.message(text.encode(), message_group=key)
            eventually(lambda message=message: self._is_sent(message))

    def wait_for_all_in_order(self):
        """A message may come twice, but never after a later one of its key."""
        for got in self._got.values():
            eventually(lambda got=got: len(set(got)) == self._rounds * len(KEYS))
            for key in KEYS:
                own = [each for each in got if each.startswith(key)]
                assert own == sorted(own)

    def _is_sent(self, message):
        with suppress(Exception):
            return self._producer.send(message)

    def _read_java(self):
        with suppress(ValueError):  # the pipe is closed at the end
            for line in self._java.stdout:
                if line.startswith("got "):
                    self._got["java"].append(line[4:].rstrip())


@contextmanager
def traffic_through(address, api, home):
    for name in "java", "python":
        api.post("topics", name=name)
        api.patch(f"groups/{name}/settings", {"share.ordered": True})
    with (
        java_program("java", home, "Outage", address, "java") as java,
        Stage(address, "python") as stage,
    ):
        traffic = Traffic(java, stage)
        traffic.send_round()
        traffic.wait_for_all_in_order()
        traffic.send_round()
        yield traffic
        traffic.send_round()
        traffic.wait_for_all_in_order()


def leave_work_open(stubs):
    """Returns what finishes it."""
    stubs.send("open", b"leased")
    [leased] = stubs.receive_some("open", "g", lease_ms=600_000)
    half = stubs.send("open", b"half", message_type="TRANSACTION")

    def finish(stubs):
        eventually(lambda: code_of(stubs.ack("g", leased)) == "OK")
        end = {"transaction_id": half.transaction_id, "resolution": "COMMIT"}
        eventually(
            lambda: code_of(stubs.call("EndTransaction", topic={"name": "open"}, **end)) == "OK"
        )
        assert [each.body for each in stubs.receive_some("open", "g")] == [b"half"]

    return finish


def test_clients_and_their_handles_outlast_a_restart(tmp_path):
    with BrokerProcess(tmp_path / "data", SETTINGS, rocketmq_grpc=True) as broker:
        address = broker.rocketmq_grpc_address
        with Stubs(address) as stubs:
            finish = leave_work_open(stubs)
        with traffic_through(address, Api(broker), tmp_path):
            broker.restart(signal.SIGKILL)
        with Stubs(address) as stubs:
            finish(stubs)
            assert broker.stop() == 0
        assert "Traceback" not in broker.log


def test_routes_name_the_leaders_and_clients_follow_a_failover(tmp_path):
    with RealCluster(tmp_path, settings=SETTINGS, rocketmq_grpc=True) as cluster:
        ports = {
            int(node.rocketmq_grpc_address.split(":")[1]): n for n, node in cluster.nodes.items()
        }
        # Python's client sorts the addresses, and uses the first that answers.
        victim, survivor, _ = (ports[port] for port in sorted(ports, key=str))

        def routes_name_the_leaders(stubs):
            lists = [q.broker.endpoints.addresses for q in stubs.route("java")]
            nodes = [[ports[each.port] for each in addresses] for addresses in lists]
            leaders = [each.leader_id for each in cluster.topics(survivor)["java"]]
            return [n[0] for n in nodes] == leaders and all(
                set(n) == set(cluster.live) for n in nodes
            )

        with Stubs(cluster.nodes[victim].rocketmq_grpc_address) as stubs:
            finish = leave_work_open(stubs)
        with Stubs(cluster.nodes[survivor].rocketmq_grpc_address) as stubs:
            api = Api(cluster.nodes[survivor])
            with traffic_through(cluster.rocketmq_grpc_address, api, tmp_path):
                eventually(lambda: routes_name_the_leaders(stubs))
                for topic in "java", "python", "open":
                    assert victim in [each.leader_id for each in cluster.topics(survivor)[topic]]
                cluster.kill(victim)
            eventually(lambda: routes_name_the_leaders(stubs))
            finish(stubs)
