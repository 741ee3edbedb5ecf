"""The clusters under test: how the processes of their nodes are configured and launched."""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple, Protocol

from bench.brokers import Commands, Kafka, Ports, Siltmq
from bench.plan import Plan
from tests.support import programs
from tests.support.wire import WireClient

_PATIENCE_SECONDS = 30


class Site(NamedTuple):
    """What a node would have on a machine of its own."""

    directory: Path
    ports: Ports
    consensus_port: int  # of Kafka's controller, or for etcd's clients
    etcd_peer_port: int

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.ports.kafka}"


Sites = Mapping[int, Site]  # by node id


class Cluster(Protocol):
    def prepare(self, plan: Plan, node: int, sites: Sites) -> Commands:
        """Do a node's one-off set-up; return the commands that run it."""

    def consensus_leader(self, sites: Sites) -> int | None:
        """The node that leads the Raft group, if one does."""

    def restore_leaders(self, sites: Sites) -> None:
        """Have each partition go back to its preferred leader soon."""


@dataclass(frozen=True)
class SiltmqCluster:
    """Each node is a broker and a member of etcd, as each of Kafka's is also a controller."""

    broker: Siltmq

    def prepare(self, plan: Plan, node: int, sites: Sites) -> Commands:
        site = sites[node]
        urls = {number: _url(each.consensus_port) for number, each in sites.items()}
        peer_urls = {number: _url(each.etcd_peer_port) for number, each in sites.items()}
        etcd = [
            programs.etcd(),
            f"--name={node}",
            f"--data-dir={site.directory / 'etcd'}",
            f"--listen-client-urls={urls[node]}",
            f"--advertise-client-urls={urls[node]}",
            f"--listen-peer-urls={peer_urls[node]}",
            f"--initial-advertise-peer-urls={peer_urls[node]}",
            f"--initial-cluster={','.join(f'{n}={url}' for n, url in peer_urls.items())}",
        ]
        own_first = [urls.pop(node), *urls.values()]
        serve = self.broker.prepare(plan, site.directory / "siltmq", site.ports)[self.broker.name]
        serve += [f"--etcd={','.join(own_first)}", f"--node-id={node}"]
        return {"etcd": etcd, self.broker.name: serve}

    def consensus_leader(self, sites: Sites) -> int | None:
        for node, site in sites.items():
            member = HTTPConnection("127.0.0.1", site.consensus_port, timeout=_PATIENCE_SECONDS)
            with closing(member), suppress(ConnectionError):
                member.request("POST", "/v3/maintenance/status", "{}")
                status = json.load(member.getresponse())
                if "leader" in status and status["leader"] == status["header"]["member_id"]:
                    return node
        return None

    def restore_leaders(self, sites: Sites) -> None:
        """siltmq does that unasked."""


@dataclass(frozen=True)
class KafkaCluster:
    broker: Kafka

    def prepare(self, plan: Plan, node: int, sites: Sites) -> Commands:
        site = sites[node]
        voters = (f"{number}@127.0.0.1:{each.consensus_port}" for number, each in sites.items())
        settings = {
            "node.id": str(node),
            "listeners": f"PLAINTEXT://{site.address},CONTROLLER://127.0.0.1:{site.consensus_port}",
            "controller.quorum.voters": ",".join(voters),
            "replica.socket.receive.buffer.bytes": "-1",  # sized by the OS, as the others are
            **self.broker.settings,
        }
        # It starts on two cores, and must size its collector for the one that it is measured on.
        heap = (*self.broker.heap, "-XX:ActiveProcessorCount=1")
        broker = replace(self.broker, settings=settings, heap=heap)
        return broker.prepare(plan, site.directory, site.ports)

    def consensus_leader(self, sites: Sites) -> int | None:
        metadata_log = {"topic_name": "__cluster_metadata", "partitions": [{"partition_index": 0}]}
        with _connect(sites) as client:
            reply = client.ask("describe_quorum", 0, topics=[metadata_log])
        partitions = [each for topic in reply.topics for each in topic.partitions]
        return next((each.leader_id for each in partitions if not each.error_code), None)

    def restore_leaders(self, sites: Sites) -> None:
        """Kafka would do that only after five minutes."""
        with _connect(sites) as client:
            client.ask("elect_leaders", 1, election_type=0, topic_partitions=None)


def _connect(sites: Sites) -> WireClient:
    return WireClient(next(iter(sites.values())).address, timeout_s=_PATIENCE_SECONDS)


def _url(port: int) -> str:
    return f"http://127.0.0.1:{port}"
