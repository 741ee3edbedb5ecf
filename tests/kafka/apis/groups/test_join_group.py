import pytest

from tests.support.group_requests import join, join_fields, settle, subscription
from tests.support.wire import WireClient, request


@pytest.mark.parametrize("version", range(10))
def test_the_first_member_leads_the_first_generation(client, version):
    reply = join(client, version)
    assert (reply.error_code, reply.generation_id, reply.protocol_name) == (0, 1, "range")
    assert reply.leader == reply.member_id
    assert reply.member_id.startswith("wire-")
    assert [(m.member_id, m.metadata) for m in reply.members] == [
        (reply.member_id, subscription("orders"))
    ]


@pytest.mark.parametrize(("version", "error"), [(3, "none"), (4, "member_id_required")])
def test_a_member_id_must_be_confirmed_from_version_4(client, version, error):
    reply = client.ask("join_group", version, **join_fields())
    assert reply.error_code.name == error
    assert reply.member_id


@pytest.mark.parametrize(("version", "protocol_name"), [(6, ""), (7, None)])
def test_a_refusal_names_no_protocol_and_no_generation(client, version, protocol_name):
    reply = join(client, version, session_timeout=1)
    assert reply.error_code.name == "invalid_session_timeout"
    assert (reply.generation_id, reply.protocol_name) == (-1, protocol_name)


def test_a_restarted_static_leader_skips_the_assignment_from_version_9(client):
    first = settle(client, group_instance_id="box")

    old = join(client, 8, group_instance_id="box")
    assert (old.generation_id, old.leader, old.members) == (1, first["member_id"], ())

    new = join(client, 9, group_instance_id="box")
    assert (new.generation_id, new.leader, new.skip_assignment) == (1, new.member_id, True)
    assert [member.group_instance_id for member in new.members] == ["box"]


def test_a_client_that_hangs_up_while_joining_leaves_the_group_working(siltmq_broker, client):
    me = settle(client)
    with WireClient(siltmq_broker.bootstrap_servers) as other:
        other.send(request("join_group", 3, **join_fields()))
        while client.ask("heartbeat", 4, **me).error_code == 0:
            pass

    reply = join(client, member_id=me["member_id"])

    assert (reply.error_code, reply.generation_id, len(reply.members)) == (0, 2, 2)
