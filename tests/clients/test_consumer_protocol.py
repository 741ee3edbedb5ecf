"""confluent-kafka, the Java client and Kafka's tools, with group.protocol=consumer."""

import signal
from contextlib import suppress

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from tests.clients.confluent.calls import receive, result_of, values_of
from tests.clients.conftest import run_broker
from tests.clients.inspection import (
    PATIENCE_SECONDS,
    committed_offsets,
    create_topic,
    eventually,
    numbered,
    store,
)
from tests.clients.java_programs import outcome, run_tool, scenario, table

SETTINGS = {
    "group.consumer.heartbeat.interval.ms": 100,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.migration.policy": "disabled",
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    yield from run_broker(tmp_path_factory.mktemp("broker"), SETTINGS)


class Member:
    """A subscribed consumer that notes what happens to it."""

    def __init__(self, settings, topics):
        self.consumer = Consumer(settings)
        self.values, self.errors, self.revoked = [], [], []
        self.consumer.subscribe(topics, on_revoke=self._note_revoked, on_lost=self._note_revoked)

    def poll(self):
        """Return the partitions that it holds now."""
        if message := self.consumer.poll(0.01):
            (self.errors if message.error() else self.values).append(
                message.error() or message.value()
            )
        return {(each.topic, each.partition) for each in self.consumer.assignment()}

    def _note_revoked(self, _, partitions):
        self.revoked += [(each.topic, each.partition) for each in partitions]


@pytest.fixture
def join(broker, group):
    members = []

    def create(*topics, settings=None):
        defaults = {
            "bootstrap.servers": broker.bootstrap_servers,
            "group.id": group,
            "group.protocol": "consumer",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 100,
            "reconnect.backoff.max.ms": 200,
        }
        members.append(Member(defaults | (settings or {}), list(topics)))
        return members[-1]

    yield create
    for member in members:
        with suppress(RuntimeError):  # the test has closed it
            member.consumer.close()


def settle(members, sizes):
    """Poll until the members hold so many partitions, which must never overlap."""

    def shares():
        held = [member.poll() for member in members]
        assert len(set().union(*held)) == sum(map(len, held))
        return sorted(map(len, held)) == sorted(sizes) and held

    return eventually(shares)


def test_members_come_and_go_and_only_what_must_move_is_revoked(admin, new_topic, join):
    topic = new_topic(6)
    first = join(topic)
    settle([first], [6])
    second, third = join(topic), join(topic)
    kept, *_ = settle([first, second, third], [2, 2, 2])
    assert len(first.revoked) == 4

    third.consumer.close()
    assert settle([first, second], [3, 3])[0] > kept
    result_of(admin.create_partitions([NewPartitions(topic, 8)]))
    settle([first, second], [4, 4])
    assert len(first.revoked) == 4


def test_range_gives_a_member_the_same_partitions_of_each_topic(new_topic, join):
    topics = new_topic(4), new_topic(4)
    members = [join(*topics, settings={"group.remote.assignor": "range"}) for _ in range(2)]
    shares = settle(members, [4, 4])
    assert sorted(sorted({index for _, index in share}) for share in shares) == [[0, 1], [2, 3]]


def test_a_pattern_follows_topics_that_are_created_and_deleted(broker, admin, name, join):
    create_topic(broker, f"{name}-1")
    create_topic(broker, f"{name}-x")
    member = join(rf"^{name}-\d+")
    assert settle([member], [1]) == [{(f"{name}-1", 0)}]

    store(broker, create_topic(broker, f"{name}-2"), [b"news"])
    eventually(lambda: member.poll() and member.values == [b"news"])
    result_of(admin.delete_topics([f"{name}-1"]))
    assert settle([member], [1]) == [{(f"{name}-2", 0)}]


def test_a_bad_pattern_is_reported_to_the_application(join):
    member = join(r"^(a)\1")
    eventually(lambda: member.poll() or member.errors)
    assert "regular expression" in member.errors[0].str()


def test_a_static_member_restarts_without_disturbing_the_others(new_topic, join):
    topic, static = new_topic(4), {"group.instance.id": "one"}
    other, old = join(topic), join(topic, settings=static)
    shares = settle([other, old], [2, 2])
    other.revoked.clear()
    old.consumer.close()
    assert settle([other, join(topic, settings=static)], [2, 2]) == shares
    assert other.revoked == []


def test_members_keep_their_partitions_when_the_broker_is_killed(broker, group, new_topic, join):
    topic = new_topic(2)
    members = [join(topic), join(topic)]
    shares = settle(members, [1, 1])
    revoked = [list(member.revoked) for member in members]

    broker.restart(signal.SIGKILL)
    for partition in range(2):
        eventually(lambda: committed_offsets(broker, group) == {})
        store(broker, topic, [b"after"], partition)
    eventually(lambda: settle(members, [1, 1]) and all(member.values for member in members))
    for member in members:
        member.consumer.commit(asynchronous=False)
    assert committed_offsets(broker, group) == {(topic, 0): 1, (topic, 1): 1}
    assert settle(members, [1, 1]) == shares
    assert [member.revoked for member in members] == revoked


def test_a_group_moves_to_the_other_protocol_and_back_with_its_offsets(broker, topic, join):
    store(broker, topic, numbered(6))
    for turn, protocol in enumerate(["classic", "consumer", "classic"]):
        consumer = join(topic, settings={"group.protocol": protocol}).consumer
        messages = receive(consumer, 2)
        assert values_of(messages) == numbered(2, start=2 * turn)
        consumer.commit(messages[-1], asynchronous=False)
        consumer.close()


def test_a_transaction_commits_offsets_only_for_a_present_member(broker, group, topic, join):
    member = join(topic)
    settle([member], [1])
    metadata = member.consumer.consumer_group_metadata()
    producer = Producer({"bootstrap.servers": broker.bootstrap_servers, "transactional.id": group})
    producer.init_transactions(PATIENCE_SECONDS)

    def commit(offset):
        producer.begin_transaction()
        offsets = [TopicPartition(topic, 0, offset)]
        producer.send_offsets_to_transaction(offsets, metadata, PATIENCE_SECONDS)
        producer.commit_transaction(PATIENCE_SECONDS)

    commit(3)
    eventually(lambda: committed_offsets(broker, group) == {(topic, 0): 3})
    member.consumer.close()
    with pytest.raises(Exception, match="Unknown member") as caught:
        commit(4)
    assert caught.value.args[0].code() == KafkaError.UNKNOWN_MEMBER_ID


def test_java_members_share_a_pattern_through_a_kill_of_the_broker(broker, name):
    def fill(topic):
        create_topic(broker, topic, 4)
        for partition in range(4):
            store(broker, topic, [f"{topic}/{partition}".encode()], partition)
        return [f"{topic}/{partition}" for partition in range(4)]

    values = fill(name)
    with members(broker, "sharePatternWithPause", name) as process:
        assert process.stdout.readline() == "paused\n"
        broker.restart(signal.SIGKILL)
        values += fill(f"{name}-more")
        seen = outcome(process)
    assert sorted(seen["values"]) == sorted(values)
    assert seen["events"][:3] == ["first got 4", "first gave 2", "second got 2"]
    assert sorted(seen["events"][3:]) == ["first got 2", "second got 2"]
    assert list(committed_offsets(broker, f"group-of-{name}").values()) == [1] * 8


def test_a_static_java_member_restarts_and_its_rival_is_refused(broker, new_topic):
    with members(broker, "restartStaticMember", new_topic(4)) as process:
        seen = outcome(process)
    assert seen["after"] == seen["before"]
    assert (seen["rival"], seen["events"]) == ("UnreleasedInstanceIdException", [])


def test_a_java_group_changes_its_protocol_only_while_it_is_empty(broker, topic):
    store(broker, topic, [b"%d" % number for number in range(6)])
    with members(broker, "changeProtocols", topic) as process:
        seen = outcome(process)
    assert seen["values"] == list("012345")
    absent, mixed = "GroupIdNotFoundException", "InconsistentGroupProtocolException"
    assert seen["refusals"] == [absent, mixed, absent]


def members(broker, name, topic):
    return scenario(name, broker.bootstrap_servers, topic, main_class="Members")


def test_kafkas_tools_describe_configure_and_reset_a_group(broker, group, topic, join):
    def kafka(command):
        return run_tool(broker.bootstrap_servers, command)

    store(broker, topic, numbered(5))
    consumer = join(topic).consumer
    consumer.commit(receive(consumer, 2)[-1], asynchronous=False)
    (row,) = table(kafka(f"consumer-groups --describe --group {group}"))
    assert (row["TOPIC"], row["LAG"], row["CONSUMER-ID"]) == (topic, "3", consumer.memberid())
    listed = table(kafka("consumer-groups --list --type consumer --state stable"))
    assert {"GROUP": group, "TYPE": "Consumer", "STATE": "Stable"} in listed

    entity, setting = f"--entity-type groups --entity-name {group}", "consumer.session.timeout.ms"
    kafka(f"configs --alter {entity} --add-config {setting}=50000")
    assert f"{setting}=50000" in kafka(f"configs --describe {entity}")

    consumer.close()
    kafka(f"consumer-groups --reset-offsets --to-latest --execute --all-topics --group {group}")
    assert committed_offsets(broker, group) == {(topic, 0): 5}
