"""Runs Kafka's command-line tools, and the scenarios in java/Scenarios.java."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.clients.inspection import PATIENCE_SECONDS
from tests.support import programs
from tests.support.process import DIE_WITH_PARENT

_SOURCES = Path(__file__).with_name("java")
_MAIN_CLASSES = {
    "acls": "AclCommand",
    "broker-api-versions": "BrokerApiVersionsCommand",
    "cluster": "ClusterTool",
    "configs": "ConfigCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "console-share-consumer": "consumer.ConsoleShareConsumer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "delete-records": "DeleteRecordsCommand",
    "features": "FeatureCommand",
    "get-offsets": "GetOffsetShell",
    "groups": "GroupsCommand",
    "leader-election": "LeaderElectionCommand",
    "log-dirs": "LogDirsCommand",
    "metadata-quorum": "MetadataQuorumCommand",
    "producer-perf-test": "ProducerPerformance",
    "reassign-partitions": "reassign.ReassignPartitionsCommand",
    "share-groups": "consumer.group.ShareGroupCommand",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
}


def run_tool(address, command, typed="", status=0):
    """As its script in bin/ runs it. Returns its output, with its errors if it is to fail."""
    tool, *arguments = command.split()
    java = _java(programs.require(programs.kafka_classpath))
    main_class = f"org.apache.kafka.tools.{_MAIN_CLASSES[tool]}"
    subcommand = [arguments.pop(0)] if tool == "cluster" else []  # the others take it last
    done = subprocess.run(
        [*java, main_class, *subcommand, "--bootstrap-server", address, *arguments],
        input=typed,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + (done.stderr if status else "")


@contextmanager
def tools_in_one_jvm():
    """Yields what stands in for `run_tool`, for tools that read no input."""
    with scenario("", "", "", main_class="Tools") as process:

        def run(address, command, status=0):
            tool, *arguments = command.split()
            main_class = f"org.apache.kafka.tools.{_MAIN_CLASSES[tool]}"
            words = [main_class, "--bootstrap-server", address, *arguments]
            print(json.dumps(words), file=process.stdin, flush=True)
            found, output = json.loads(process.stdout.readline())
            assert found == status, output
            return output

        yield run


def table(output):
    """The rows of a table whose first column is GROUP, as dictionaries."""
    headings, *rows = (line.split() for line in output[output.index("GROUP") :].splitlines())
    return [dict(zip(headings, row, strict=False)) for row in rows if row]


@contextmanager
def scenario(name, address, topic, *settings, main_class="Scenarios"):
    """Yields the process."""
    java = _java(programs.require(lambda: programs.compiled_classpath(_SOURCES)))
    command = [*DIE_WITH_PARENT, *java, main_class, name, address, topic, *settings]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def outcome(process):
    """Gives a scenario its line of input, and returns what it saw."""
    output, _ = process.communicate("\n", PATIENCE_SECONDS)
    assert process.returncode == 0
    return json.loads(output)


def _java(classpath):
    return [programs.java(), *programs.QUICK_START, programs.QUIET_LOGS, "-cp", classpath]
