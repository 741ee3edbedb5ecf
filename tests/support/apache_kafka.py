"""A single Apache Kafka node on loopback: the benchmark's peer and the client tests' oracle."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tests.support import programs
from tests.support.ports import free_port

# What bin/kafka-server-start.sh gives the JVM, less its JMX agent and its log files.
DEFAULT_HEAP = ("-Xms1G", "-Xmx1G")
JVM_OPTIONS = (
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
    "-Djava.awt.headless=true",
)
CLUSTER_ID = "c2lsdG1xLWJlbmNobWFyaw"


def prepare(
    directory: Path,
    port: int,
    settings: Mapping[str, str],
    heap: Sequence[str] = DEFAULT_HEAP,
    protocol: str = "PLAINTEXT",
) -> list[str]:
    """Configure and format a combined broker and controller; return the command that runs it."""
    controller_port = free_port()
    properties = {
        "process.roles": "broker,controller",
        "node.id": "1",
        "listeners": f"{protocol}://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        "inter.broker.listener.name": protocol,
        "listener.security.protocol.map": f"{protocol}:{protocol},CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
        "log.dirs": str(directory / "data"),
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "share.coordinator.state.topic.replication.factor": "1",
        "share.coordinator.state.topic.min.isr": "1",
        "share.coordinator.state.topic.num.partitions": "1",
        "group.initial.rebalance.delay.ms": "0",
        **settings,
    }
    config = directory / "server.properties"
    config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))

    java = [programs.java(), programs.QUIET_LOGS, "-cp", programs.kafka_classpath()]
    storage_tool = [*java, *programs.QUICK_START, "kafka.tools.StorageTool"]
    subprocess.run(
        [*storage_tool, "format", "--cluster-id", CLUSTER_ID, "--config", str(config)],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return [*java, *heap, *JVM_OPTIONS, "kafka.Kafka", str(config)]
