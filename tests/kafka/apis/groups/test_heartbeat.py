import pytest

from tests.support.group_requests import settle


@pytest.mark.parametrize("version", range(5))
def test_a_member_of_a_stable_group_is_told_to_carry_on(client, version):
    assert client.ask("heartbeat", version, **settle(client)).error_code == 0


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"group_id": ""}, "invalid_group_id"),
        ({"group_id": "nobody"}, "unknown_member_id"),
        ({"member_id": "stranger"}, "unknown_member_id"),
        ({"member_id": "stranger", "group_instance_id": "box"}, "fenced_instance_id"),
        ({"generation_id": 7}, "illegal_generation"),
    ],
)
def test_anyone_else_is_told_what_is_wrong(client, change, error):
    me = settle(client, group_instance_id="box")
    assert client.ask("heartbeat", 4, **(me | change)).error_code.name == error
