import pytest

from tests.support.rest import Api
from tests.support.rocketmq_grpc import Stubs, code_of, message, parts


def addresses(queue):
    return [f"{each.host}:{each.port}" for each in queue.broker.endpoints.addresses]


def test_a_route_has_a_writable_master_for_every_partition_and_type(broker, stubs, topic):
    queues = stubs.route(topic)
    assert [each.id for each in queues] == [0, 1, 2, 3]
    for each in queues:
        assert (each.topic.name, each.permission, each.broker.id) == (topic, parts.READ_WRITE, 0)
        assert each.accept_message_types == [1, 2, 3, 4]
        assert addresses(each) == [broker.rocketmq_grpc_address]


def test_a_route_makes_its_topic_under_kafkas_name(stubs, api, group):
    assert {each.topic.name for each in stubs.route(f"eu%{group}")} == {f"eu%{group}"}
    assert api.get(f"topics/eu.{group}")


def test_a_wide_topics_route_is_cut_and_sends_still_reach_the_rest(stubs, api, group):
    api.post("topics", name=group, partitions=3000)
    assert len(stubs.route(group)) == 1024
    for _ in range(20):
        stubs.send(group, queue_id=5)
    assert max(each.system_properties.queue_id for each in stubs.receive(group, group)) >= 1024


def test_a_consumer_is_assigned_one_queue_that_stands_for_all(stubs, topic, group):
    response = stubs.ok("QueryAssignment", topic={"name": topic}, group={"name": group})
    assert [each.message_queue.id for each in response.assignments] == [-1]


@pytest.mark.siltmq(
    {"auto.create.topics.enable": False, "rocketmq.grpc.advertise": "mq.test:81"},
    rocketmq_grpc=True,
)
def test_routes_follow_the_settings(siltmq_broker):
    with Stubs(siltmq_broker.rocketmq_grpc_address) as stubs:
        assert code_of(stubs.call("QueryRoute", topic={"name": "t"})) == "TOPIC_NOT_FOUND"
        assert code_of(stubs.call("SendMessage", messages=[message("t")])) == "TOPIC_NOT_FOUND"
        Api(siltmq_broker).post("topics", name="t")
        [queue] = stubs.route("t")
    assert (addresses(queue), queue.broker.endpoints.scheme) == (["mq.test:81"], parts.DOMAIN_NAME)


@pytest.mark.siltmq({"rocketmq.grpc.advertise": "0.0.0.0:0"}, rocketmq_grpc=True)
def test_without_an_address_of_its_own_a_broker_names_the_one_that_was_used(siltmq_broker):
    with Stubs(siltmq_broker.rocketmq_grpc_address) as stubs:
        mapped = {"addresses": [{"host": "127.0.0.9", "port": 18081}]}
        assert addresses(stubs.route("t", endpoints=mapped)[0]) == ["127.0.0.9:18081"]
        assert addresses(stubs.route("t")[0]) == [siltmq_broker.rocketmq_grpc_address]
