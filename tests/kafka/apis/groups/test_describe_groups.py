import pytest

from tests.support.group_requests import join, join_fields, settle, subscription


@pytest.mark.parametrize("version", range(6))
def test_a_stable_group_shows_its_members_and_their_assignments(client, version):
    me = settle(client)
    (group,) = client.ask("describe_groups", version, groups=["billing"]).groups
    (member,) = group.members
    assert group.group_state == "Stable"
    assert (group.protocol_type, group.protocol_data) == ("consumer", "range")
    assert member.member_id == me["member_id"]
    assert (member.client_id, member.client_host) == ("wire", "/127.0.0.1")
    assert member.member_metadata == subscription("orders")
    assert member.member_assignment == b"everything"


def test_a_rebalancing_group_shows_only_who_is_in_it(client):
    join(client, group_instance_id="box")
    (group,) = client.ask("describe_groups", 5, groups=["billing"]).groups
    assert (group.group_state, group.protocol_data) == ("CompletingRebalance", "")
    assert [(m.group_instance_id, m.member_metadata) for m in group.members] == [("box", b"")]


def test_an_assignment_shows_until_a_generation_has_passed_without_one(client):
    def assignments():
        (group,) = client.ask("describe_groups", 5, groups=["billing"]).groups
        return group.group_state, [member.member_assignment for member in group.members]

    me = settle(client)
    join(client, member_id=me["member_id"])
    assert assignments() == ("CompletingRebalance", [b"everything"])
    pending = client.ask("join_group", 9, **join_fields())
    client.ask("leave_group", 2, group_id="billing", member_id=pending.member_id)
    assert assignments() == ("PreparingRebalance", [b""])


def test_an_unknown_group_is_dead(client):
    (group,) = client.ask("describe_groups", 5, groups=["nobody"]).groups
    assert (group.error_code, group.group_id, group.group_state) == (0, "nobody", "Dead")


def test_a_group_named_many_times_is_described_once(client):
    settle(client)
    assert len(client.ask("describe_groups", 5, groups=["billing"] * 1000).groups) == 1


@pytest.mark.parametrize(("asked", "bits"), [(False, -(2**31)), (True, 0b1101_0100_1000)])
def test_authorized_operations_are_given_only_on_request(client, asked, bits):
    reply = client.ask("describe_groups", 5, groups=["g"], include_authorized_operations=asked)
    assert reply.groups[0].authorized_operations == bits
