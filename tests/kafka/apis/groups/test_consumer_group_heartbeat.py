"""Also what the other group APIs make of such a group. Apache Kafka gives the same codes."""

import pytest

from tests.support.consumer_requests import WireMember, create_topic
from tests.support.group_requests import commit, committed, join, listed, settle


@pytest.fixture
def orders(client):
    return create_topic(client)


@pytest.fixture
def ann(client, orders):
    return WireMember(client).settle()


@pytest.mark.parametrize("version", [0, 1])
def test_a_member_joins_gets_its_partitions_and_leaves(client, orders, version):
    ann = WireMember(client, version=version).settle()
    assert (ann.id, ann.epoch, ann.assigned) == ("ann", 2, {orders: [0, 1]})
    steady = ann.send()
    assert (steady.assignment, steady.heartbeat_interval.total_seconds()) == (None, 5)
    left = ann.send(member_epoch=-1)
    assert (left.error_code, left.member_id, left.member_epoch) == (0, "ann", -1)
    assert ann.send(member_epoch=2).error_code.name == "unknown_member_id"


def test_in_version_0_the_broker_chooses_the_member_id(client, orders):
    assert WireMember(client, "", version=0).settle().id


def test_a_full_heartbeat_is_told_the_assignment_again(ann):
    reply = ann.acknowledge(rebalance_timeout=60_000, subscribed_topic_names=["orders"])
    assert sorted(reply.assignment.topic_partitions[0].partitions) == [0, 1]


def test_a_partition_moves_only_after_its_owner_has_let_go(client, orders, ann):
    bob = WireMember(client, "bob")
    bob.join()
    ann.send()
    assert (ann.epoch, len(ann.assigned[orders])) == (2, 1)
    bob.send()
    assert (bob.epoch, bob.assigned) == (3, {})
    ann.acknowledge()
    bob.send()
    assert ann.epoch == 3
    assert sorted(ann.assigned[orders] + bob.assigned[orders]) == [0, 1]


def test_a_pattern_must_match_the_whole_name(client, orders):
    create_topic(client, "old-orders", 1)
    wanted = create_topic(client, "orders-eu", 3)
    ann = WireMember(client).settle(3, subscribed_topic_names=[], subscribed_topic_regex="orders.+")
    assert ann.assigned == {wanted: [0, 1, 2]}


def test_a_bad_heartbeat_gets_its_code_and_a_reason(client, orders):
    owned = [{"topic_id": orders, "partitions": [0]}]
    for changes, code in [
        ({"group_id": ""}, "invalid_request"),
        ({"group_id": " "}, "invalid_request"),
        ({"member_id": ""}, "invalid_request"),
        ({"instance_id": ""}, "invalid_request"),
        ({"rack_id": ""}, "invalid_request"),
        ({"rebalance_timeout": -1}, "invalid_request"),
        ({"topic_partitions": None}, "invalid_request"),
        ({"topic_partitions": owned}, "invalid_request"),
        ({"subscribed_topic_names": None}, "invalid_request"),
        ({"member_epoch": -2}, "invalid_request"),
        ({"member_epoch": -3}, "invalid_request"),
        ({"server_assignor": "sticky"}, "unsupported_assignor"),
        ({"subscribed_topic_regex": "("}, "invalid_regular_expression"),
        ({"subscribed_topic_regex": "(?=a)a"}, "invalid_regular_expression"),
        ({"member_epoch": 1}, "group_id_not_found"),
        ({"member_epoch": -1}, "group_id_not_found"),
    ]:
        reply = WireMember(client).join(**changes)
        assert reply.error_code.name == code, changes
        assert reply.error_message
    assert "billing" not in listed(client)


def test_a_wrong_epoch_is_fenced_and_the_member_can_rejoin(ann):
    assert ann.acknowledge(member_epoch=3).error_code.name == "fenced_member_epoch"
    assert ann.acknowledge(member_epoch=1).error_code.name == "fenced_member_epoch"
    assert ann.settle().epoch == 2


def test_an_instance_id_passes_on_only_once_it_is_released(client, orders):
    old = WireMember(client, "old", instance_id="host-1").settle()
    new = WireMember(client, "new", instance_id="host-1")
    assert new.join().error_code.name == "unreleased_instance_id"
    assert old.send(instance_id="host-2").error_code.name == "unknown_member_id"
    assert old.send(member_epoch=-2).member_epoch == -2
    assert old.send(member_epoch=2).error_code.name == "fenced_member_epoch"
    new.join()
    assert (new.epoch, new.assigned) == (2, {orders: [0, 1]})
    assert old.send(member_epoch=2).error_code.name == "fenced_instance_id"
    assert old.send(member_epoch=-1).error_code.name == "fenced_instance_id"


def test_a_commit_needs_a_member_its_epoch_and_version_9(client, ann):
    me = {"member_id": "ann", "generation_id": 2}
    assert commit(client, {0: 5}, **me) == ["none"]
    assert commit(client, {0: 6}, version=8, **me) == ["unsupported_version"]
    assert commit(client, {0: 6}, member_id="ann", generation_id=3) == ["stale_member_epoch"]
    assert commit(client, {0: 6}, member_id="ann", generation_id=1) == ["stale_member_epoch"]
    assert commit(client, {0: 6}, member_id="bob", generation_id=2) == ["unknown_member_id"]
    assert commit(client, {0: 6}) == ["unknown_member_id"]
    assert committed(client) == {("orders", 0): 5}
    ann.send(member_epoch=-1)
    assert commit(client, {0: 7}, version=8) == ["none"]


def test_a_member_that_fetches_offsets_must_be_in_its_epoch(client, ann):
    def fetch(**who):
        groups = [{"group_id": "billing", "topics": None} | who]
        return client.ask("offset_fetch", 9, groups=groups).groups[0].error_code.name

    assert fetch() == fetch(member_id="ann", member_epoch=2) == "none"
    assert fetch(member_id="ann", member_epoch=1) == "stale_member_epoch"
    assert fetch(member_id="bob", member_epoch=2) == "unknown_member_id"


def test_groups_are_listed_by_type_and_state(client, ann):
    settle(client, "old")
    groups = {each.group_id: each for each in client.ask("list_groups", 5).groups}
    new = groups["billing"]
    assert (new.group_type, new.protocol_type, new.group_state) == (*["consumer"] * 2, "Stable")
    assert listed(client, types_filter=["Consumer"]) == {"billing"}
    assert listed(client, types_filter=["classic"]) == {"old"}
    WireMember(client, "bob").join()
    assert listed(client, states_filter=["reconciling"]) == {"billing"}


@pytest.mark.parametrize(("version", "code"), [(5, "none"), (6, "group_id_not_found")])
def test_to_describe_groups_it_is_as_absent_as_one_that_does_not_exist(client, ann, version, code):
    groups = client.ask("describe_groups", version, groups=["billing", "nobody"]).groups
    assert [(each.error_code.name, each.group_state) for each in groups] == [(code, "Dead")] * 2


def test_a_group_and_the_offsets_that_it_reads_are_deleted_only_when_unused(client, ann):
    def delete_offset():
        topics = [{"name": "orders", "partitions": [{"partition_index": 0}]}]
        reply = client.ask("offset_delete", 0, group_id="billing", topics=topics)
        return reply.topics[0].partitions[0].error_code.name

    def delete_group():
        return client.ask("delete_groups", 2, groups_names=["billing"]).results[0].error_code.name

    commit(client, {0: 5, 1: 6}, member_id="ann", generation_id=2)
    assert (delete_offset(), delete_group()) == ("group_subscribed_to_topic", "non_empty_group")
    ann.send(subscribed_topic_names=["refunds"])
    assert delete_offset() == "none"
    assert committed(client) == {("orders", 1): 6}
    ann.send(member_epoch=-1)
    assert [delete_group(), delete_group()] == ["none", "group_id_not_found"]


def test_the_protocols_do_not_mix_in_one_group(client, ann):
    assert join(client).error_code.name == "inconsistent_group_protocol"
    me = {"group_id": "billing", "member_id": "ann", "generation_id": 2}
    assert client.ask("heartbeat", 4, **me).error_code.name == "unknown_member_id"
    assert client.ask("sync_group", 4, **me).error_code.name == "unknown_member_id"
    settle(client, "old")
    refusal = WireMember(client, group_id="old").join()
    assert refusal.error_code.name == "group_id_not_found"
    assert "classic" in refusal.error_message


def test_an_operator_removes_a_static_member_by_its_instance_id(client, orders):
    ann = WireMember(client, instance_id="host-1").settle()
    members = [{"member_id": "", "group_instance_id": each} for each in ("host-1", "host-2")]
    reply = client.ask("leave_group", 5, group_id="billing", members=members)
    assert [each.error_code.name for each in reply.members] == ["none", "unknown_member_id"]
    assert ann.send().error_code.name == "unknown_member_id"
