import pytest

from tests.support.admin_requests import (
    BROKER,
    NODE_ID,
    codes,
    config_list,
    create_topic,
    overrides,
    resource,
)

ORIGINAL = {"retention.ms": "1000"}
WANTED = config_list({"retention.bytes": "2048"})


@pytest.fixture(autouse=True)
def _orders(client):
    create_topic(client, settings=ORIGINAL)


def alter(client, *resources, version=2, **fields):
    return client.ask("alter_configs", version, resources=resources, **fields).responses


@pytest.mark.parametrize("version", range(3))
def test_the_new_overrides_replace_all_the_old(client, version):
    assert codes(alter(client, resource(configs=WANTED), version=version)) == ["none"]
    assert overrides(client) == {"retention.bytes": "2048"}


def test_validate_only_changes_nothing(client):
    assert codes(alter(client, resource(configs=WANTED), validate_only=True)) == ["none"]
    assert overrides(client) == ORIGINAL


@pytest.mark.parametrize(
    ("resources", "code"),
    [
        ([resource("missing", configs=WANTED)], "unknown_topic_or_partition"),
        ([resource(configs=WANTED + config_list({"retention.ms": "soon"}))], "invalid_config"),
        ([resource(configs=config_list({"retention.ms": None}))], "invalid_request"),
        ([resource("missing", configs=config_list({"retention.ms": "soon"}))], "invalid_config"),
        ([resource("a/b", configs=config_list({"retention.ms": None}))], "invalid_request"),
        ([resource("a/b", configs=WANTED)], "invalid_topic_exception"),
        ([resource("", configs=WANTED)], "invalid_request"),
        ([resource(configs=WANTED * 2)], "invalid_request"),
        ([resource(configs=WANTED)] * 2, "invalid_request"),
        ([resource(resource_type=99, configs=WANTED)], "invalid_request"),
    ],
)
def test_a_bad_change_is_refused_whole(client, resources, code):
    assert codes(alter(client, *resources)) == [code]
    assert overrides(client) == ORIGINAL


@pytest.mark.parametrize("name", ["", str(NODE_ID)])
def test_a_broker_setting_is_refused_by_name(client, name):
    (result,) = alter(client, resource(name, BROKER, configs=config_list({"num.partitions": "3"})))
    assert result.error_code.name == "invalid_request"
    assert "num.partitions can't be changed while the broker runs" in result.error_message
