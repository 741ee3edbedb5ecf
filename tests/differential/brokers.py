"""The two brokers, set up alike."""

from tests.clients.kafka_process import KafkaProcess
from tests.differential.comparison import errors_in
from tests.differential.side import Side
from tests.support.observation import eventually
from tests.support.process import BrokerProcess

BEACON = "beacon"
"""A topic in Kafka whose settings show how far its broker has followed its controller."""
GROUP_SIZE = 3

# No member times out in a story, and groups can fill up.
_BOTH = {
    "group.consumer.assignors": "range,uniform",
    "group.consumer.max.session.timeout.ms": 600_000,
    "group.consumer.session.timeout.ms": 600_000,
    "group.consumer.max.size": GROUP_SIZE,
    "group.max.size": GROUP_SIZE,
    "group.share.max.session.timeout.ms": 600_000,
    "group.share.session.timeout.ms": 600_000,
    # Kafka hands out messages one by one once they have used half their deliveries.
    "group.share.max.delivery.count.limit": 25,
}
# Not for all stories: with it, Kafka throws at a ShareAcknowledge for an unknown topic.
AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
_KAFKA = {
    # So it takes up requests in the order in which they arrive.
    "num.network.threads": 1,
    "num.io.threads": 1,
    "transaction.state.log.num.partitions": 1,
    "group.coordinator.append.linger.ms": 0,
    # What docs/groups.md says of siltmq.
    "group.consumer.migration.policy": "disabled",
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.assignor.offload.enable": "false",
    "group.share.assignment.interval.ms": 0,
    "share.coordinator.append.linger.ms": 0,
}


def siltmq(directory, settings=None):
    return BrokerProcess(directory, _BOTH | (settings or {}))


def kafka(directory, settings=None):
    return KafkaProcess(directory, _BOTH | _KAFKA | (settings or {}))


def warm_up(kafka_address):
    """Kafka makes its coordinators on first use."""
    side = Side(kafka_address)

    def succeed(api, version, **fields):
        eventually(lambda: errors_in(side.ask(api, version, **fields)) == {"none"})

    topic = {"name": BEACON, "num_partitions": 1, "replication_factor": 1}
    side.ask("create_topics", 7, topics=[topic], timeout=60_000)
    for key_type in (0, 1):
        succeed("find_coordinator", 3, key="any", key_type=key_type)
    succeed("init_producer_id", 4, transactional_id="any", transaction_timeout=60_000)
    succeed("offset_fetch", 7, group_id="any")
    side.close()
