import pytest

import siltmq
from tests.support.group_requests import join, settle
from tests.support.wire import WireClient


@pytest.mark.parametrize("version", range(6))
def test_the_leader_gets_its_own_share(client, version):
    member_id = join(client).member_id
    reply = client.ask(
        "sync_group",
        version,
        group_id="billing",
        generation_id=1,
        member_id=member_id,
        protocol_type="consumer",
        protocol_name="range",
        assignments=[{"member_id": member_id, "assignment": b"mine"}],
    )
    assert (reply.error_code, reply.assignment) == (0, b"mine")


def test_the_protocol_is_confirmed_and_a_wrong_one_refused(client):
    me = settle(client)
    right = client.ask("sync_group", 5, **me, protocol_type="consumer", protocol_name="range")
    wrong = client.ask("sync_group", 5, **me, protocol_type="consumer", protocol_name="sticky")
    assert (right.protocol_type, right.protocol_name) == ("consumer", "range")
    assert (wrong.error_code.name, wrong.assignment) == ("inconsistent_group_protocol", b"")
    assert client.ask("sync_group", 5, **me).error_code.name == "inconsistent_group_protocol"


def test_a_member_keeps_its_generation_and_assignment_over_a_restart(tmp_path):
    with siltmq.Broker(tmp_path) as broker, WireClient(broker.bootstrap_servers) as client:
        me = settle(client)
    with siltmq.Broker(tmp_path) as broker, WireClient(broker.bootstrap_servers) as client:
        assert client.ask("heartbeat", 4, **me).error_code == 0
        assert client.ask("sync_group", 4, **me).assignment == b"everything"
