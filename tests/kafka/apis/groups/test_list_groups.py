import pytest

from tests.support.admin_requests import create_topic
from tests.support.group_requests import commit, listed, settle


@pytest.fixture(autouse=True)
def two_groups(client):
    create_topic(client, partitions=2)
    settle(client, "live")
    commit(client, {0: 1}, group_id="offsets-only")


@pytest.mark.parametrize("version", range(6))
def test_groups_are_listed_with_their_protocol_type(client, version):
    groups = client.ask("list_groups", version).groups
    assert {g.group_id: g.protocol_type for g in groups} == {"live": "consumer", "offsets-only": ""}


def test_newer_clients_see_state_and_type(client):
    groups = client.ask("list_groups", 5).groups
    kinds = {(group.group_state, group.group_type) for group in groups}
    assert kinds == {("Stable", "classic"), ("Empty", "classic")}


def test_filters_select_and_ignore_case(client):
    assert listed(client, states_filter=["STABLE", "Dead"]) == {"live"}
    assert listed(client, types_filter=["Classic"]) == {"live", "offsets-only"}
    assert listed(client, types_filter=["consumer"]) == set()
