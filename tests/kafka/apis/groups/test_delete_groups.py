import pytest

import siltmq
from tests.support.admin_requests import create_topic
from tests.support.group_requests import commit, committed, listed, settle
from tests.support.wire import WireClient


@pytest.mark.parametrize("version", range(3))
def test_only_an_existing_group_without_members_is_deleted(client, version):
    create_topic(client, partitions=2)
    commit(client, {0: 5}, group_id="idle")
    settle(client, "busy")

    reply = client.ask("delete_groups", version, groups_names=["idle", "busy", "nobody", "idle"])

    assert [(result.group_id, result.error_code.name) for result in reply.results] == [
        ("idle", "none"),
        ("busy", "non_empty_group"),
        ("nobody", "group_id_not_found"),
    ]
    assert listed(client) == {"busy"}
    assert committed(client, "idle") == {}


def test_a_deleted_group_stays_deleted_after_a_restart(tmp_path):
    with siltmq.Broker(tmp_path) as broker, WireClient(broker.bootstrap_servers) as client:
        create_topic(client, partitions=2)
        commit(client, {0: 1}, group_id="kept")
        me = settle(client)
        assert commit(client, {0: 5, 1: 6}, **me) == ["none", "none"]
        client.ask("leave_group", 2, group_id="billing", member_id=me["member_id"])
        assert client.ask("delete_groups", 2, groups_names=["billing"]).results[0].error_code == 0

    with siltmq.Broker(tmp_path) as broker, WireClient(broker.bootstrap_servers) as client:
        assert listed(client) == {"kept"}
        assert committed(client) == {}
