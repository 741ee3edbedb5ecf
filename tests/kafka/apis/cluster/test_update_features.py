import pytest

from tests.support.admin_requests import codes

DOWNGRADE = {"allow_downgrade": True, "upgrade_type": 2}


def update(client, version, levels, **options):
    updates = [{"feature": name, "max_version_level": n, **options} for name, n in levels.items()]
    return client.ask("update_features", version, feature_updates=updates)


@pytest.mark.parametrize("version", range(3))
def test_the_levels_in_force_may_be_asked_for_again(client, version):
    reply = update(client, version, {"transaction.version": 2, "streams.version": 0})
    assert reply.error_code == 0
    if version < 2:
        assert codes(reply.results) == ["none", "none"]


@pytest.mark.parametrize("version", range(3))
@pytest.mark.parametrize(
    ("name", "level", "said"),
    [("group.version", 0, "is fixed at level 1"), ("streams.version", 1, "has no feature")],
)
def test_one_change_refuses_the_whole_request_by_name(client, version, name, level, said):
    reply = update(client, version, {"transaction.version": 2, name: level}, **DOWNGRADE)
    assert reply.error_code.name == "invalid_update_version"
    assert name in reply.error_message
    assert said in reply.error_message


def test_an_unknown_upgrade_type_is_refused(client):
    reply = update(client, 2, {"transaction.version": 2}, upgrade_type=9)
    assert reply.error_code.name == "invalid_update_version"
