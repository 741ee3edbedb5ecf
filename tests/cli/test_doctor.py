"""Real clients provoke each cause on a real broker, right after its start."""

import asyncio
import json
import os
import resource
import threading
import time

import pytest
from confluent_kafka import Consumer, Producer

from siltmq._broker.doctor import service
from siltmq._cli.commands.doctor.view import print_report
from tests.support.process import BrokerProcess
from tests.support.rest import Api

# A crowded machine may really have these. Their tests are in tests/broker/doctor/.
OF_THE_MACHINE = {"saturated_disk", "saturated_loop", "disk_filling", "swappiness"}


class Patient:
    def __init__(self, broker):
        self.broker = broker
        self._known = set()

    def send(self, topic, count, size, key_of=str):
        producer = Producer({"bootstrap.servers": self.broker.bootstrap_servers})
        Api(self.broker).post("topics", name=topic, partitions=4)
        for number in range(count):
            producer.produce(topic, bytes(size), key_of(number))
        assert producer.flush(60) == 0

    def consumer(self, topic, settings=None):
        consumer = Consumer(
            {
                "bootstrap.servers": self.broker.bootstrap_servers,
                "group.id": f"{topic}-readers",
                "auto.offset.reset": "earliest",
                **(settings or {}),
            }
        )
        consumer.subscribe([topic])
        return consumer

    def read_all(self, topic, count):
        consumer = self.consumer(topic)
        assert len(consumer.consume(count, 60)) == count
        consumer.close()

    def news(self):
        """The findings that no earlier test has provoked, by cause."""
        findings = Api(self.broker).get("doctor")["findings"]
        found = {(each["cause"], each["topic"]): each for each in findings}
        new = [found[key] for key in found.keys() - self._known if key[0] not in OF_THE_MACHINE]
        self._known |= found.keys()
        assert len({each["cause"] for each in new}) == len(new)
        return {each["cause"]: each for each in new}


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    settings = {"log.hot.window.bytes": "8MB"}
    with BrokerProcess(tmp_path_factory.mktemp("doctor"), settings) as broker:
        yield Patient(broker)
    assert "Traceback" not in broker.log


def test_an_ordinary_load_gets_no_finding(patient):
    patient.send("orders", 5000, 200)
    patient.send("logs", 5000, 200, lambda _: None)
    patient.read_all("orders", 5000)
    assert patient.news() == {}


def test_a_slow_consumer_is_named(siltmq_broker, monkeypatch):
    monkeypatch.setattr(service, "WATCH_S", 2.0)
    patient = Patient(siltmq_broker)
    patient.send("jobs", 8000, 100)
    consumer = patient.consumer("jobs", {"auto.commit.interval.ms": 200})
    has_worked, is_over = threading.Event(), threading.Event()

    def work():
        for done in range(8000):
            if is_over.wait(0.05):
                return
            consumer.poll(10)
            if done == 12:
                has_worked.set()

    worker = threading.Thread(target=work)
    worker.start()
    try:
        assert has_worked.wait(60)
        deadline_s = time.monotonic() + 60
        while not (news := patient.news()) and time.monotonic() < deadline_s:
            time.sleep(0.1)
    finally:
        is_over.set()
        worker.join()
        consumer.close()
    assert list(news) == ["slow_consumer"]
    assert news["slow_consumer"]["group"] == "jobs-readers"


def test_an_examination_ends_when_the_broker_stops(siltmq_broker, monkeypatch):
    has_begun = threading.Event()

    async def watch_for_ever(_):
        has_begun.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(service.GroupWatch, "run", watch_for_ever)
    api = Api(siltmq_broker)
    request = api.begin("GET", "doctor")
    assert has_begun.wait(60)
    siltmq_broker.stop()
    assert api.finish(request) == (503, {"detail": "the broker is stopping"})


def test_a_hot_key_is_named_as_skew(patient):
    patient.send("clicks", 5000, 100, lambda number: "hot" if number % 10 else str(number))
    news = patient.news()
    assert list(news) == ["skewed_partitions"]
    assert "the same key" in news["skewed_partitions"]["evidence"][1]


def test_cold_reads_are_named_and_writing_alone_is_not(patient):
    patient.send("archive", 800, 50_000)
    assert patient.news() == {}
    patient.read_all("archive", 800)
    assert list(patient.news()) == ["cold_reads"]


def test_large_messages_are_named_for_people_and_for_scripts(patient, siltmq):
    patient.send("scans", 8, 900_000)
    assert list(patient.news()) == ["large_messages"]
    server = "--server", patient.broker.http_url
    result = siltmq("doctor", *server)
    assert (result.returncode, result.stderr) == (1, "")
    assert "WARNING: large messages\n  Topic 'scans' has large messages" in result.stdout
    assert "\n  - It lately took 8 messages of 900 KB on average" in result.stdout
    assert "\n  Remedy: Compress them" in result.stdout
    result = siltmq("doctor", *server, "--json", "--fail-on", "never")
    assert result.returncode == 0
    assert "scans" in [each["topic"] for each in json.loads(result.stdout)["findings"]]


def test_a_low_limit_on_open_files_is_named_and_is_critical_when_nearly_used(patient, siltmq):
    pid = patient.broker.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (1024, limits[1]))
    assert patient.news() == {}
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (1024, 1024))
    news = patient.news()
    assert (list(news), news["open_file_limit"]["severity"]) == (["open_file_limit"], "warning")
    assert "room for 448 connections" in news["open_file_limit"]["evidence"][0]
    used = len(os.listdir(f"/proc/{pid}/fd"))  # noqa: PTH208
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (used + 4, 1024))
    result = siltmq("doctor", "--server", patient.broker.http_url, "--fail-on", "critical")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (1024, 1024))
    assert result.returncode == 1
    assert "CRITICAL: open file limit" in result.stdout


def test_a_report_without_findings_says_what_was_checked_and_what_was_not(capsys):
    skipped = [{"causes": ["slow_consumer"], "node": None, "reason": "For '[red]\x1b[2J'."}]
    print_report({"findings": [], "checked": ["cold_reads", "swappiness"], "skipped": skipped})
    assert capsys.readouterr().out.splitlines() == [
        "No findings.",
        "Checked: cold reads, swappiness.",
        "Not checked (slow consumer): For '[red]\\x1b[2J'.",
    ]
