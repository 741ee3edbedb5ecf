"""The name server, on one node and on a cluster."""

import pytest

import siltmq
from siltmq._config import Address
from tests.support.admin_requests import create_topic, partition_counts
from tests.support.data_requests import stored_values
from tests.support.observation import eventually
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.remoting import RemotingClient, send_fields
from tests.support.wire import WireClient

NO_TOPIC = 17


def route(address, topic):
    """The queues in the order of Java's client, each as a broker name, an id and an address."""
    with RemotingClient(address) as client:
        reply = client.call(105, {"topic": topic})
    if reply.code == NO_TOPIC:
        return None
    addresses = {each["brokerName"]: each["brokerAddrs"][0] for each in reply.json()["brokerDatas"]}
    return sorted(
        (each["brokerName"], queue, addresses[each["brokerName"]])
        for each in reply.json()["queueDatas"]
        for queue in range(each["writeQueueNums"])
    )


def send(address, topic, queue, body=b"x", **letters):
    with RemotingClient(address) as client:
        return client.call(310, send_fields(topic, queue, **letters), body)


def counts(broker):
    with WireClient(broker.bootstrap_servers) as client:
        return partition_counts(client)


@pytest.mark.parametrize(
    ("settings", "asked", "guessed", "made"),
    [
        ({}, 4, 8, 4),
        ({}, 100, 8, 8),
        ({"num.partitions": 1}, 4, 1, 1),
        ({"num.partitions": 12}, 4, 12, 12),
    ],
)
def test_a_new_topic_has_every_queue_that_its_producer_has_guessed(settings, asked, guessed, made):
    with siltmq.Broker(settings=settings, rocketmq=True) as broker:
        address = broker.rocketmq_address
        assert route(address, "TBW102") == [("siltmq", n, address) for n in range(guessed)]
        assert (route(address, "orders"), counts(broker)) == (None, {})
        assert send(address, "orders", min(asked, guessed) - 1, d=asked).code == 0
        assert route(address, "orders") == [("siltmq", n, address) for n in range(made)]
        assert route(address, "RMQ_SYS_TRACE_TOPIC")


@pytest.mark.siltmq({"auto.create.topics.enable": False}, rocketmq=True)
def test_without_auto_creation_only_a_retry_topic_has_a_route_and_nothing_is_made(siltmq_broker):
    address = siltmq_broker.rocketmq_address
    for name in "TBW102", "RMQ_SYS_TRACE_TOPIC", "%DLQ%billing", "%RETRY%", "a.b", "é" * 300:
        assert route(address, name) is None
    assert route(address, "%RETRY%billing") == [("siltmq", 0, address)]
    assert send(address, "orders", 0).code == NO_TOPIC
    assert counts(siltmq_broker) == {}


@pytest.mark.siltmq(rocketmq=True)
def test_a_view_is_read_only_and_a_name_with_dots_is_listed_as_clients_must_spell_it(siltmq_broker):
    with WireClient(siltmq_broker.bootstrap_servers) as kafka:
        create_topic(kafka, "eu.orders", 2)
        create_topic(kafka, "paid", -1, {"view.source": "eu.orders"})
    with RemotingClient(siltmq_broker.rocketmq_address) as client:
        names = client.ok(206).json()["topicList"]
        queues = [client.ok(105, {"topic": name}).json()["queueDatas"][0] for name in names]
    assert names == ["eu%orders", "paid"]
    assert [(each["perm"], each["readQueueNums"]) for each in queues] == [(6, 2), (4, 2)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its shards share lanes, and node 3 has no listener."""
    directory, settings = tmp_path_factory.mktemp("lanes"), STEADY | {"rocketmq.lanes": 5}
    with RealCluster(directory, settings=settings, each=lambda n: {"rocketmq": n < 3}) as cluster:
        yield cluster


def contents(cluster, topic):
    found = []
    for each in cluster.topics()[topic]:
        with cluster.connect(each.leader_id) as client:
            found.append(stored_values(client, topic, each.partition_index))
    return found


def node_at(cluster, address):
    mains = {n: Address.parse(cluster.nodes[n].rocketmq_address).port for n in (1, 2)}
    return next(n for n, port in mains.items() if port < Address.parse(address).port < port + 16)


def moved(address, ports):
    host, port = Address.parse(address)
    return str(Address(host, port + ports))


@pytest.mark.parametrize("layout", ["shared", "dedicated"])
def test_each_queue_is_one_partition_at_any_node_and_stays_so_as_its_topic_grows(cluster, layout):
    first, second = (cluster.nodes[n].rocketmq_address for n in (1, 2))
    apart = Address.parse(second).port - Address.parse(first).port
    cluster.create_topic(layout, 4, {"storage.layout": layout})
    before = route(first, layout)
    for name, queue, address in before:
        assert send(address, layout, queue, f"{name}/{queue}".encode()).code == 0
    with RemotingClient(first) as client:
        client.ok(17, {"topic": layout, "readQueueNums": 9, "writeQueueNums": 9, "perm": 6})
    after = route(first, layout)
    eventually(lambda: route(second, layout) == after)
    assert set(before) < set(after)
    for name, queue, address in after:
        elsewhere = moved(address, apart if node_at(cluster, address) == 1 else -apart)
        for target, letters in (moved(address, -2), {}), (elsewhere, {}), (first, {"n": name}):
            assert send(target, layout, queue, f"{name}/{queue}".encode(), **letters).code == 0
    stored = contents(cluster, layout)
    assert [len(each) for each in stored] == [4] * 4 + [3] * 5
    assert sorted(map(set, stored), key=min) == [{f"{n}/{q}".encode()} for n, q, _ in after]


def test_a_route_names_each_leader_that_listens_and_a_wrong_name_or_queue_is_refused(cluster):
    cluster.create_topic("led", 3)
    queues = route(cluster.nodes[1].rocketmq_address, "led")
    for name, queue, address in queues:
        assert send(address, "led", queue, address.encode(), n=name).code == 0
        assert send(address, "led", queue, n="shard-99").code != 0
        assert send(address, "led", queue + 3).code != 0
    leaders = [each.leader_id for each in cluster.topics()["led"]]
    named = [node_at(cluster, address.decode()) for (address,) in contents(cluster, "led")]
    assert sorted(leaders) == [1, 2, 3]
    assert all(leader in (node, 3) for leader, node in zip(leaders, named, strict=True))


def test_a_guessed_queue_is_the_one_at_the_same_place_in_the_real_route(cluster):
    main = cluster.nodes[2].rocketmq_address
    for index, (_, queue, address) in enumerate(route(main, "TBW102")):
        assert send(address, "guessed", queue, b"%d" % index, d=8).code == 0
    for index, (_, queue, address) in enumerate(route(main, "guessed")):
        assert send(address, "guessed", queue, b"%d" % index).code == 0
    assert sorted(contents(cluster, "guessed")) == [[b"%d" % n] * 2 for n in range(8)]


def test_a_node_with_another_number_of_lanes_is_refused(cluster):
    node = cluster.define(4, {"rocketmq.lanes": 6}, rocketmq=True)
    del cluster.nodes[4]
    node.launch()
    assert node.wait() == 2
    assert "rocketmq.lanes is 6 here and 5 on node 1" in node.log


def test_the_queues_of_an_offline_shard_stay_in_the_route_at_a_node_that_is_up(cluster):
    cluster.create_topic("fragile", 3, replication_factor=1)
    main = cluster.nodes[1].rocketmq_address
    before = route(main, "fragile")
    assert {node_at(cluster, address) for _, _, address in before} == {1, 2}
    at_second = next(address for _, _, address in before if node_at(cluster, address) == 2)
    with RemotingClient(at_second) as client:
        client.ok(206)
        cluster.stop(2)
        with pytest.raises(ConnectionResetError):  # or Java's client 4.9 would wait on
            client.socket.recv(1)
    eventually(lambda: {node_at(cluster, each[2]) for each in route(main, "fragile")} == {1})
    assert [each[:2] for each in route(main, "fragile")] == [each[:2] for each in before]
    cluster.start(2)
    eventually(lambda: route(main, "fragile") == before)
