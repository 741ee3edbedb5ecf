"""A member of a group under the consumer protocol, for tests that use a `WireClient`."""

import time
from dataclasses import dataclass, field

from tests.support.wire import WireClient


def create_topic(client, name="orders", partitions=2):
    """Returns its id."""
    topic = {"name": name, "num_partitions": partitions, "replication_factor": 1}
    (created,) = client.ask("create_topics", 7, topics=[topic], timeout=30_000).topics
    assert created.error_code == 0
    return created.topic_id


@dataclass
class WireMember:
    client: WireClient
    id: str = "ann"
    group_id: str = "billing"
    instance_id: str | None = None
    version: int = 1
    epoch: int = 0
    assigned: dict = field(default_factory=dict)
    """Partitions by topic id."""

    def send(self, **fields):
        me = {"group_id": self.group_id, "member_id": self.id, "instance_id": self.instance_id}
        fields = me | {"member_epoch": self.epoch} | fields
        reply = self.client.ask("consumer_group_heartbeat", self.version, **fields)
        if reply.error_code == 0:
            self.id, self.epoch = reply.member_id, reply.member_epoch
        if reply.assignment is not None:
            given = reply.assignment.topic_partitions
            self.assigned = {each.topic_id: sorted(each.partitions) for each in given}
        return reply

    def join(self, **changes):
        fields = {
            "member_epoch": 0,
            "rebalance_timeout": 60_000,
            "subscribed_topic_names": ["orders"],
            "topic_partitions": [],
        }
        return self.send(**fields | changes)

    def acknowledge(self, **fields):
        owned = [{"topic_id": key, "partitions": each} for key, each in self.assigned.items()]
        return self.send(**{"topic_partitions": owned} | fields)

    def await_partitions(self, count):
        deadline = time.monotonic() + 60
        while sum(map(len, self.assigned.values())) != count:
            assert time.monotonic() < deadline, self.assigned
            assert self.acknowledge().error_code == 0
            time.sleep(0.01)
        return self

    def settle(self, partitions=2, **changes):
        assert self.join(**changes).error_code == 0
        return self.await_partitions(partitions)
