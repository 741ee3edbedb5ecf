"""Real clients and Kafka's tools against three real nodes, each in a rack of its own."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import count

import aiokafka
import kafka
import pytest
from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.clients.confluent.calls import receive, result_of, send, values_of
from tests.clients.inspection import PATIENCE_SECONDS, numbered
from tests.clients.java_programs import outcome, run_tool, scenario, table
from tests.faults.cluster_workload import checked
from tests.support.admin_requests import (
    codes,
    config_list,
    create_topic,
    overrides,
    partition_counts,
    resource,
)
from tests.support.batches import build_batch
from tests.support.data_requests import LATEST, fetch, list_offset, outcomes, produce_request, write
from tests.support.group_requests import commit
from tests.support.racked_cluster import cluster_fixtures, own_rack
from tests.support.real_cluster import STEADY

pytestmark = pytest.mark.timeout(600)  # a busy machine stretches every restart

NODES = 1, 2, 3

shared_cluster, cluster = cluster_fixtures(STEADY)


@pytest.fixture
def topic(cluster, name):
    cluster.create_topic(name, 3)
    cluster.wait_until_in_sync()
    return name


def client_settings(cluster, via=None, **settings):
    servers = cluster.nodes[via].bootstrap_servers if via else cluster.bootstrap_servers
    named = {key.replace("_", "."): value for key, value in settings.items()}
    return {"bootstrap.servers": servers, "log_level": 2} | named


@contextmanager
def consuming(cluster, topic, group, **settings):
    settings = {"auto_offset_reset": "earliest", "fetch_wait_max_ms": 50} | settings
    with closing(Consumer(client_settings(cluster, group_id=group, **settings))) as consumer:
        consumer.subscribe([topic])
        yield consumer


def described(output):
    """The partitions in the output of `kafka-topics --describe`: leader, replicas and in-sync."""
    rows = [
        dict(cell.split(": ", 1) for cell in line.split("\t") if ": " in cell)
        for line in output.splitlines()
        if "\tPartition: " in line
    ]
    return [
        (int(row["Leader"]), json.loads(f"[{row['Replicas']}]"), json.loads(f"[{row['Isr']}]"))
        for row in rows
    ]


@pytest.mark.parametrize("via", NODES)
def test_any_node_takes_a_topic_through_its_life_and_shows_each_change_at_once(cluster, name, via):
    def everywhere(probe):
        assert probe(client)
        for node_id in NODES:
            with cluster.connect(node_id) as other:
                cluster.wait_for(partial(probe, other))

    with cluster.connect(via) as client:
        create_topic(client, name, 2, {"retention.ms": "86400000"})
        everywhere(lambda each: partition_counts(each).get(name) == 2)
        grown = client.ask("create_partitions", 3, topics=[{"name": name, "count": 5}])
        assert codes(grown.results) == ["none"]
        everywhere(lambda each: partition_counts(each)[name] == 5)
        change = resource(name, configs=config_list({"max.message.bytes": "5000"}))
        changed = client.ask("incremental_alter_configs", 1, resources=[change])
        assert codes(changed.responses) == ["none"]
        settings = {"retention.ms": "86400000", "max.message.bytes": "5000"}
        everywhere(lambda each: overrides(each, name) == settings)
        assert cluster.write([bytes(6000)], name, 4) == "message_too_large"
        assert codes(client.ask("delete_topics", 5, topic_names=[name]).responses) == ["none"]
        everywhere(lambda each: name not in partition_counts(each))


@pytest.mark.parametrize("via", NODES)
def test_an_admin_client_that_knows_one_node_reaches_offsets_and_groups(cluster, topic, group, via):
    admin, queues = AdminClient(client_settings(cluster, via)), range(3)

    def offsets(spec):
        found = admin.list_offsets({TopicPartition(topic, n): spec for n in queues})
        return {each.partition: at.result(PATIENCE_SECONDS).offset for each, at in found.items()}

    def groups():
        listing = admin.list_consumer_groups().result(PATIENCE_SECONDS)
        assert listing.errors == []
        return [each.group_id for each in listing.valid]

    nodes = admin.describe_cluster().result(PATIENCE_SECONDS).nodes
    assert {each.id: (f"{each.host}:{each.port}", each.rack) for each in nodes} == {
        n: (cluster.nodes[n].bootstrap_servers, own_rack(n)) for n in NODES
    }
    for partition in queues:
        assert cluster.write(numbered(5 + partition), topic, partition) == 0
    for trimmed in admin.delete_records([TopicPartition(topic, n, n + 1) for n in queues]).values():
        trimmed.result(PATIENCE_SECONDS)
    assert offsets(OffsetSpec.earliest()) == {0: 1, 1: 2, 2: 3}
    assert offsets(OffsetSpec.latest()) == {0: 5, 1: 6, 2: 7}

    wanted = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, n, 4) for n in queues])
    result_of(admin.alter_consumer_group_offsets([wanted]))
    listed = result_of(admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]))
    assert [each.offset for each in listed.topic_partitions] == [4, 4, 4]
    assert groups().count(group) == 1
    assert (
        result_of(admin.describe_consumer_groups([group])).coordinator.id == cluster.coordinator()
    )
    result_of(admin.delete_consumer_groups([group]))
    assert group not in groups()


def test_a_node_refuses_what_another_leads_with_the_errors_that_redirect_a_client(cluster, topic):
    for node_id in set(NODES) - {cluster.leader_of(topic)}:
        with cluster.connect(node_id) as client:
            assert write(client, [b"value"], topic) == "not_leader_or_follower"
            answers = [fetch(client, 0, topic), list_offset(client, LATEST, topic)]
            assert codes(answers) == ["not_leader_or_follower"] * 2
    for node_id in set(NODES) - {cluster.coordinator()}:
        with cluster.connect(node_id) as client:
            assert commit(client, {0: 0}, topic=topic) == ["not_coordinator"]


def test_a_topic_is_created_by_its_first_message(cluster, name):
    (report,) = send(Producer(client_settings(cluster)), name, [b"first"])
    assert report.offset() == 0
    assert sorted(cluster.topics()[name][0].replica_nodes) == list(NODES)


def test_more_replicas_than_nodes_are_refused(cluster, name):
    admin = AdminClient(client_settings(cluster))
    with pytest.raises(KafkaException, match="INVALID_REPLICATION_FACTOR"):
        result_of(admin.create_topics([NewTopic(name, 1, 4)]))


def test_only_acks_all_waits_for_a_follower_and_so_does_a_consumer(cluster, topic, group):
    leader = cluster.leader_of(topic)
    producers = {
        acks: Producer(client_settings(cluster, leader, acks=acks)) for acks in (0, 1, "all")
    }
    for producer in producers.values():  # so that each has its connection
        send(producer, topic, [b"warm"], partition=0)
    with cluster.connect(leader) as client:
        cluster.wait_for(lambda: list_offset(client, LATEST, topic).offset == 3)
        cluster.pause(follower := min(set(NODES) - {leader}))
        assert send(producers[1], topic, [b"one"], partition=0)[0].offset() == 3
        send(producers[0], topic, [b"zero"], partition=0)
        producers["all"].produce(topic, b"all", partition=0)
        assert producers["all"].flush(0.5) == 1
        assert fetch(client, 0, topic).high_watermark == 3
    cluster.resume(follower)
    assert producers["all"].flush(PATIENCE_SECONDS) == 0
    with consuming(cluster, topic, group) as consumer:
        assert sorted(values_of(receive(consumer, 6))[3:]) == [b"all", b"one", b"zero"]


def test_a_consumer_reads_from_the_follower_in_its_rack(cluster, topic, group):
    leader, received = cluster.leader_of(topic), {}
    near = min(set(NODES) - {leader})

    def note(text):
        brokers = json.loads(text)["brokers"].values()
        received.update({each["nodeid"]: each["rxbytes"] for each in brokers})

    values = [bytes([number]) * 100_000 for number in range(5)]
    assert cluster.write(values, topic) == 0
    settings = {"client_rack": own_rack(near), "statistics_interval_ms": 50}
    consumer = Consumer(client_settings(cluster, group_id=group, **settings) | {"stats_cb": note})
    with closing(consumer):
        consumer.assign([TopicPartition(topic, 0, 0)])
        assert values_of(receive(consumer, 5)) == values
        cluster.wait_for(lambda: not consumer.poll(0.05) and sum(received.values()) > 500_000)
    assert received[near] > 500_000
    assert received[leader] < 100_000


def test_a_stopped_node_shows_in_kafkas_tools(cluster, topic, group):
    def tools(*commands):
        """Side by side, as each takes a second to start."""
        address = cluster.nodes[cluster.live[0]].bootstrap_servers
        with ThreadPoolExecutor() as threads:
            return list(threads.map(partial(run_tool, address), commands))

    describe = f"topics --describe --topic {topic}"
    whole, lacking = tools(describe, f"{describe} --under-replicated-partitions")
    assert [leader for leader, _, _ in described(whole)] == [
        cluster.leader_of(topic, partition) for partition in range(3)
    ]
    assert all(sorted(held) == sorted(kept) == [1, 2, 3] for _, held, kept in described(whole))
    assert lacking == ""

    assert cluster.write(numbered(10), topic) == 0
    with cluster.connect(cluster.coordinator()) as client:
        assert commit(client, {0: 4}, topic=topic, group_id=group) == ["none"]
    gone = cluster.leader_of(topic)
    assert cluster.stop(gone) == 0
    cluster.wait_until_in_sync()
    lacking, groups = tools(
        f"{describe} --under-replicated-partitions", f"consumer-groups --describe --group {group}"
    )
    assert len(described(lacking)) == 3
    for partition, (leader, replicas, in_sync) in enumerate(described(lacking)):
        assert (sorted(replicas), sorted(in_sync)) == (list(NODES), cluster.live)
        with cluster.connect(leader) as client:
            assert not list_offset(client, LATEST, topic, partition).error_code
    (row,) = table(groups)
    assert [row[each] for each in ("CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")] == ["4", "10", "6"]


def test_min_insync_replicas_is_checked_before_a_write_and_after_it(cluster, name):
    cluster.create_topic(name, 1, {"min.insync.replicas": "3"})
    cluster.wait_until_in_sync()
    assert cluster.write([b"while whole"], name) == 0
    leader, later_writes = cluster.leader_of(name), count(1)
    cluster.pause(follower := min(set(NODES) - {leader}))
    with cluster.connect(leader) as waiting, cluster.connect(leader) as client:
        waiting.send(produce_request(build_batch([b"admitted"]), name))
        cluster.wait_for(lambda: write(client, [b"later"], name, acks=1) > next(later_writes))
        cluster.kill(follower)
        assert outcomes(waiting.receive()) == ["not_enough_replicas_after_append"]
        assert write(client, [b"refused"], name) == "not_enough_replicas"
        offset = write(client, [b"acks=1 is not held to it"], name, acks=1)
        assert offset == next(later_writes) + 1
    cluster.start(follower)
    cluster.wait_until_in_sync()
    assert cluster.write([b"whole again"], name) == offset + 1


def kill_leader_and_coordinator(cluster, topic):
    """Yields after each kill. The dead node is back before the next one."""
    for role in (partial(cluster.leader_of, topic), cluster.coordinator):
        cluster.wait_until_in_sync()
        cluster.kill(victim := role())
        yield
        cluster.wait_for(lambda role=role, victim=victim: role() not in (victim, -1))
        cluster.start(victim)


def test_kafka_python_gets_through_failovers(cluster, topic, group):
    def exchange(start):
        sends = [producer.send(topic, value, partition=0) for value in numbered(10, start)]
        assert [each.get(PATIENCE_SECONDS).offset for each in sends][-1] == start + 9
        values = []
        while len(values) < 10:
            values += [next(consumer).value]
        assert values == numbered(10, start)
        consumer.commit()

    common = {"bootstrap_servers": cluster.bootstrap_servers, "reconnect_backoff_max_ms": 200}
    settings = {
        "group_id": group,
        "auto_offset_reset": "earliest",
        "enable_auto_commit": False,
        "fetch_max_wait_ms": 100,
        "consumer_timeout_ms": PATIENCE_SECONDS * 1000,
    }
    with (
        closing(kafka.KafkaProducer(**common)) as producer,
        closing(kafka.KafkaConsumer(topic, **common, **settings)) as consumer,
    ):
        exchange(0)
        for turn, _ in enumerate(kill_leader_and_coordinator(cluster, topic), 1):
            exchange(10 * turn)
        assert consumer.committed(kafka.TopicPartition(topic, 0)) == 30


def test_aiokafka_gets_through_failovers(cluster, topic, group):
    async def exchange(producer, consumer, start):
        sends = [await producer.send(topic, value, partition=0) for value in numbered(10, start)]
        assert (await asyncio.gather(*sends))[-1].offset == start + 9
        assert [(await consumer.getone()).value for _ in range(10)] == numbered(10, start)
        await consumer.commit()

    async def run():
        servers = {"bootstrap_servers": cluster.bootstrap_servers}
        settings = {"auto_offset_reset": "earliest", "enable_auto_commit": False}
        async with (
            asyncio.timeout(2 * PATIENCE_SECONDS),
            aiokafka.AIOKafkaProducer(**servers, enable_idempotence=True) as producer,
            aiokafka.AIOKafkaConsumer(topic, **servers, group_id=group, **settings) as consumer,
        ):
            await exchange(producer, consumer, 0)
            for turn, _ in enumerate(kill_leader_and_coordinator(cluster, topic), 1):
                await exchange(producer, consumer, 10 * turn)
            assert await consumer.committed(aiokafka.TopicPartition(topic, 0)) == 30

    asyncio.run(run())


def test_a_rolling_restart_fails_no_send_of_librdkafka_or_the_java_client(cluster):
    def java_messages():
        def end(partition):
            ask = partial(list_offset, timestamp=LATEST, topic="java", partition=partition)
            return cluster.ask_leader(ask, "java", partition).offset

        return sum(map(end, range(3)))

    def wait_for_java():
        before = java_messages()
        cluster.wait_for(lambda: java_messages() > before)

    cluster.create_topic("java", 3)
    with (
        scenario("untilTold", cluster.bootstrap_servers, "java") as java,
        checked(cluster) as workload,
    ):
        wait_for_java()
        for node_id in cluster.nodes:
            assert cluster.stop(node_id) == 0
            cluster.start(node_id)
            cluster.wait_until_in_sync()
            workload.wait_for_progress()
            wait_for_java()
        seen = outcome(java)
    assert seen["failures"] == []
    assert seen["received"] == list(range(seen["sent"]))
    assert java_messages() == seen["sent"]
    assert "Cannot store" not in cluster.log


def test_members_of_the_consumer_protocol_outlive_their_coordinator(cluster, topic, group):
    for partition in range(3):
        cluster.write([b"before"], topic, partition)
    revoked = []
    settings = {"group_protocol": "consumer", "enable_auto_commit": False}
    with consuming(cluster, topic, group, reconnect_backoff_max_ms=200, **settings) as consumer:
        consumer.subscribe([topic], on_revoke=lambda _, partitions: revoked.extend(partitions))
        assert values_of(receive(consumer, 3)) == [b"before"] * 3
        cluster.kill(cluster.coordinator())
        for partition in range(3):
            cluster.write([b"after"], topic, partition)
        assert values_of(receive(consumer, 3)) == [b"after"] * 3
        committed = consumer.commit(asynchronous=False)
        assert ([each.offset for each in committed], revoked) == ([2] * 3, [])
