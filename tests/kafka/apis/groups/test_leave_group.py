import pytest

from tests.support.group_requests import join_fields, listed, settle


@pytest.mark.parametrize("version", range(3))
def test_an_old_client_leaves_alone_and_gets_one_code(client, version):
    leaver = {"group_id": "billing", "member_id": settle(client)["member_id"]}
    assert client.ask("leave_group", version, **leaver).error_code == 0
    assert client.ask("leave_group", version, **leaver).error_code.name == "unknown_member_id"
    assert listed(client, states_filter=["Empty"]) == {"billing"}


@pytest.mark.parametrize("version", range(3, 6))
def test_each_member_of_a_batch_gets_its_own_code(client, version):
    settle(client, group_instance_id="box")
    members = [{"member_id": "stranger"}, {"member_id": "", "group_instance_id": "box"}]
    reply = client.ask("leave_group", version, group_id="billing", members=members)
    assert reply.error_code == 0
    assert [(m.member_id, m.group_instance_id, m.error_code.name) for m in reply.members] == [
        ("stranger", None, "unknown_member_id"),
        ("", "box", "none"),
    ]


def test_the_empty_group_id_fails_the_whole_request(client):
    reply = client.ask("leave_group", 5, group_id="", members=[{"member_id": "m"}])
    assert (reply.error_code.name, reply.members) == ("invalid_group_id", ())


def test_giving_back_an_unused_member_id_rebalances_a_group_that_has_members(client):
    def take_an_id_and_leave():
        pending = client.ask("join_group", 9, **join_fields())
        reply = client.ask("leave_group", 2, group_id="billing", member_id=pending.member_id)
        assert reply.error_code == 0

    take_an_id_and_leave()
    assert listed(client, states_filter=["Empty"]) == {"billing"}
    me = settle(client)
    take_an_id_and_leave()
    assert client.ask("heartbeat", 4, **me).error_code.name == "rebalance_in_progress"
