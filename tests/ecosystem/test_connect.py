"""Kafka Connect in distributed mode, with the connectors in connect/java/.

Two workers run an exactly-once source that counts, and a sink that writes the numbers to files.
"""

import json
import os
import struct
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import Request

import pytest

from tests.ecosystem.connect_process import ConnectProcess, patiently
from tests.ecosystem.topic_contents import contents
from tests.support import programs
from tests.support.ports import free_port
from tests.support.probes import http_get
from tests.support.process import BrokerProcess
from tests.support.real_cluster import RealCluster

pytestmark = pytest.mark.long

PLUGINS = Path(__file__).with_name("connect")
TOPIC = "numbers"
PARTITIONS = 4
WORKER = """
bootstrap.servers={servers}
listeners=http://{address}
rest.advertised.host.name=127.0.0.1
metric.reporters=
plugin.discovery=service_load
group.id=workers
exactly.once.source.support=enabled
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
config.storage.replication.factor=-1
offset.storage.replication.factor=-1
status.storage.replication.factor=-1
offset.flush.interval.ms=1000
scheduled.rebalance.max.delay.ms=0
consumer.isolation.level=read_committed
consumer.session.timeout.ms=10000
"""
SOURCE = {
    "connector.class": "CountingSource",
    "tasks.max": 2,
    "topic": TOPIC,
    "topic.creation.default.partitions": PARTITIONS,
    "topic.creation.default.replication.factor": -1,
    "exactly.once.support": "required",
    # So that a transaction is open whenever something is killed.
    "transaction.boundary": "interval",
}
SINK = {"connector.class": "SlotSink", "tasks.max": 2, "topics": TOPIC}
# None is about the broker.
USUAL_COMPLAINTS = (
    "Catching up to assignment's config offset",
    # A sink's task that stops offers the offsets of partitions that it gave up earlier too.
    "Ignoring invalid task provided offset .* partition not assigned",
    # A source's task that starts waits for its worker, which in a rebalance waits for the task.
    "Graceful stop of task source|Failed to fetch offsets from namespace|the orphan task threw",
)


class Pipeline:
    def __init__(self, workers, directory):
        self.workers = workers
        """By the address of their REST listeners, which is also their id."""
        self._directory = directory

    def ask(self, method, path, fields=None):
        """Any worker that runs, until none is starting or rebalancing."""
        body = None if fields is None else json.dumps(fields).encode()

        def attempt():
            url = f"http://{self._running()[0]}/connectors{path}"
            with suppress(OSError):
                request = Request(url, body, {"Content-Type": "application/json"}, method=method)
                status, text = http_get(request)
                assert status != 400, text
                return status < 300 and [json.loads(text or "null")]

        return patiently(attempt)[0]

    def create(self):
        self.ask("PUT", "/source/config", SOURCE)
        self.wait_for_tasks(2)
        self.ask("PUT", "/sink/config", SINK | {"directory": str(self._directory)})

    def wait_for_tasks(self, count=4):
        """Until they run, spread over just the workers that run."""

        def are_spread():
            connectors = self.ask("GET", "?expand=status").values()
            tasks = [task for each in connectors for task in each["status"]["tasks"]]
            assert not [task["trace"] for task in tasks if task["state"] == "FAILED"]
            places = [task["worker_id"] for task in tasks if task["state"] == "RUNNING"]
            return len(places) == count and set(places) == set(self._running())

        patiently(are_spread)

    def wait_for_progress(self):
        """Until more has come out of each partition than can have been under way."""
        before = self.delivered()
        patiently(
            lambda: all(
                len(new) > len(old) + 150 for old, new in zip(before, self.delivered(), strict=True)
            )
        )

    def delivered(self):
        """The numbers that the sink has of each partition."""
        paths = [self._directory / str(partition) for partition in range(PARTITIONS)]
        files = [path.read_bytes() if path.exists() else b"" for path in paths]
        return [[n for (n,) in struct.iter_unpack(">q", slots) if n] for slots in files]

    def stop_source(self):
        """Returns what Connect's offsets say that it has sent to each partition."""
        self.ask("PUT", "/source/stop")
        patiently(lambda: not self.ask("GET", "/source/status")["tasks"])
        offsets = self.ask("GET", "/source/offsets")["offsets"]
        counts = {each["partition"]["partition"]: each["offset"]["count"] for each in offsets}
        return [list(range(1, counts[partition] + 1)) for partition in range(PARTITIONS)]

    def _running(self):
        return [address for address, worker in self.workers.items() if worker.running]


@contextmanager
def running_pipeline(directory, servers):
    classes = programs.require(lambda: programs.compiled_classpath(PLUGINS / "java"))
    classpath = f"{PLUGINS}{os.pathsep}{classes}"
    main_class = "org.apache.kafka.connect.cli.ConnectDistributed"
    with ExitStack() as stack:
        workers = {}
        for name in ("first", "second"):
            address = f"127.0.0.1:{free_port()}"
            properties = WORKER.format(servers=servers, address=address)
            worker = ConnectProcess(directory / name, classpath, main_class, properties)
            workers[address] = stack.enter_context(worker)
        (directory / "sink").mkdir()
        pipeline = Pipeline(workers, directory / "sink")
        pipeline.create()
        pipeline.wait_for_progress()
        yield pipeline


def kill_each_worker(pipeline):
    """One of them leads the other, and writes the connectors' settings."""
    first, second = pipeline.workers.values()
    for worker in (first, second):
        if not first.running:
            first.start()
            pipeline.wait_for_tasks()
        worker.kill()
        pipeline.wait_for_tasks()
        pipeline.wait_for_progress()


def assert_each_number_arrived_once(pipeline, servers):
    sent = pipeline.stop_source()
    patiently(lambda: [each[-1] for each in pipeline.delivered()] == [each[-1] for each in sent])
    assert pipeline.delivered() == sent
    committed = contents(servers, TOPIC)
    assert [[int(each.value()) for each in partition] for partition in committed] == sent
    # Or else the kills have tested nothing.
    assert sum(map(len, contents(servers, TOPIC, "read_uncommitted"))) > sum(map(len, sent))


def test_each_record_arrives_once_although_workers_and_the_broker_are_killed(tmp_path):
    with (
        BrokerProcess(tmp_path / "broker") as broker,
        running_pipeline(tmp_path, broker.bootstrap_servers) as pipeline,
    ):
        broker.kill()
        broker.start()
        pipeline.wait_for_progress()
        kill_each_worker(pipeline)
        assert_each_number_arrived_once(pipeline, broker.bootstrap_servers)
    assert "Traceback" not in broker.log


def test_each_record_arrives_once_although_workers_and_nodes_are_killed(tmp_path):
    with (
        RealCluster(tmp_path / "cluster") as cluster,
        running_pipeline(tmp_path, cluster.bootstrap_servers) as pipeline,
    ):
        for choose in (cluster.coordinator, lambda: cluster.wait_for_leader(TOPIC)):
            victim = choose()
            cluster.kill(victim)
            pipeline.wait_for_progress()
            cluster.start(victim)
            cluster.wait_until_in_sync()
        kill_each_worker(pipeline)
        assert_each_number_arrived_once(pipeline, cluster.bootstrap_servers)


def test_connectors_and_their_offsets_are_managed_through_rest(tmp_path):
    with (
        BrokerProcess(tmp_path / "broker") as broker,
        running_pipeline(tmp_path, broker.bootstrap_servers) as pipeline,
    ):
        pipeline.ask("PUT", "/source/config", SOURCE | {"tasks.max": 4})
        pipeline.wait_for_tasks(6)
        pipeline.wait_for_progress()
        sent = pipeline.stop_source()

        # A sink's offsets are its group's, which is deleted to reset them.
        patiently(lambda: pipeline.delivered() == sent)
        pipeline.ask("PUT", "/sink/stop")
        patiently(lambda: not pipeline.ask("GET", "/sink/status")["tasks"])
        assert len(pipeline.ask("GET", "/sink/offsets")["offsets"]) == PARTITIONS
        pipeline.ask("DELETE", "/sink/offsets")
        assert pipeline.ask("GET", "/sink/offsets")["offsets"] == []
        for path in (tmp_path / "sink").iterdir():
            path.unlink()
        pipeline.ask("PUT", "/sink/resume")
        patiently(lambda: pipeline.delivered() == sent)

        # A source's are changed in a transaction, after its tasks' producers are fenced.
        jump = {"partition": {"partition": 0}, "offset": {"count": 1_000_000}}
        pipeline.ask("PATCH", "/source/offsets", {"offsets": [jump]})
        pipeline.ask("PUT", "/source/resume")
        assert patiently(lambda: pipeline.delivered()[0][len(sent[0]) :])[0] == 1_000_001

        for connector in ("source", "sink"):
            pipeline.ask("DELETE", f"/{connector}")
        patiently(lambda: pipeline.ask("GET", "") == [])
        for worker in pipeline.workers.values():
            assert worker.complaints(*USUAL_COMPLAINTS) == []
    assert "Traceback" not in broker.log
