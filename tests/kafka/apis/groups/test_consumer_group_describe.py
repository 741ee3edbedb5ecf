import pytest

from tests.support.consumer_requests import WireMember, create_topic
from tests.support.group_requests import settle


def describe(client, *group_ids, version=1, **fields):
    return client.ask("consumer_group_describe", version, group_ids=group_ids, **fields).groups


def partitions(assignment):
    return {
        (each.topic_id, each.topic_name): sorted(each.partitions)
        for each in assignment.topic_partitions
    }


@pytest.mark.parametrize("version", [0, 1])
def test_a_group_shows_what_its_members_said_have_and_are_to_have(client, version):
    orders = create_topic(client), "orders"
    ann = WireMember(client, instance_id="host-1").settle(rack_id="east", server_assignor="range")
    WireMember(client, "zoe").join()

    (group,) = describe(client, "billing", version=version, include_authorized_operations=True)
    assert (group.error_code, group.group_state, group.assignor_name) == (0, "Reconciling", "range")
    assert (group.group_epoch, group.assignment_epoch) == (3, 3)
    assert group.authorized_operations == 0b1101_0100_1000
    first, second = sorted(group.members, key=lambda member: member.member_id)
    assert (first.member_id, first.instance_id, first.rack_id) == ("ann", "host-1", "east")
    assert (first.member_epoch, first.client_id, first.client_host) == (2, "wire", "/127.0.0.1")
    assert (first.subscribed_topic_names, first.subscribed_topic_regex) == (("orders",), "")
    assert version == 0 or first.member_type == 1
    assert [partitions(each.assignment) for each in (first, second)] == [{orders: [0, 1]}, {}]
    assert partitions(first.target_assignment) == {orders: [0]}
    assert partitions(second.target_assignment) == {orders: [1]}

    ann.send(member_epoch=-1)
    assert describe(client, "billing")[0].group_state == "Assigning"


def test_a_partition_shows_with_its_owner_until_that_has_let_go(client):
    orders = create_topic(client), "orders"
    ann = WireMember(client).settle()
    WireMember(client, "zoe").join()

    def shown():
        members = describe(client, "billing")[0].members
        return next(partitions(each.assignment) for each in members if each.member_id == "ann")

    ann.acknowledge()
    (kept,) = ann.assigned[orders[0]]
    assert shown() == {orders: [0, 1]}
    ann.acknowledge()
    assert shown() == {orders: [kept]}


def test_an_empty_group_stays_one_of_this_protocol(client):
    ann = WireMember(client).settle(0)
    ann.send(member_epoch=-1)
    (group,) = describe(client, "billing")
    assert (group.group_state, group.assignor_name, group.members) == ("Empty", "uniform", ())
    assert (group.group_epoch, group.assignment_epoch) == (3, 3)
    assert group.authorized_operations == -(2**31)


def test_any_other_group_is_not_found(client):
    settle(client, "old")
    codes = {each.group_id: each.error_code.name for each in describe(client, "old", "nobody", "")}
    assert codes == {
        "old": "group_id_not_found",
        "nobody": "group_id_not_found",
        "": "invalid_group_id",
    }
