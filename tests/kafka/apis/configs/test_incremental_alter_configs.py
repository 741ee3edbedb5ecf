from contextlib import ExitStack

import pytest

from tests.support.admin_requests import BROKER, NODE_ID, codes, create_topic, overrides, resource
from tests.support.wire import WireClient, request

SET, DELETE, APPEND, SUBTRACT = range(4)
ORIGINAL = {"retention.ms": "1000", "max.message.bytes": "5000"}


@pytest.fixture(autouse=True)
def _orders(client):
    create_topic(client, settings=ORIGINAL)


def alteration(*changes, version=1, target=("orders",), **fields):
    configs = [
        {"config_operation": op, "name": name, "value": value} for op, name, value in changes
    ]
    resources = [resource(*target, configs=configs)]
    return request("incremental_alter_configs", version, resources=resources, **fields)


def alter(client, *changes, **fields):
    return client.call(alteration(*changes, **fields)).responses


@pytest.mark.parametrize("version", range(2))
def test_only_the_named_settings_change(client, version):
    changes = (SET, "retention.bytes", "2048"), (DELETE, "retention.ms", None)
    assert codes(alter(client, *changes, version=version)) == ["none"]
    assert overrides(client) == {"retention.bytes": "2048", "max.message.bytes": "5000"}


def test_concurrent_changes_to_one_topic_all_take_effect(siltmq_broker, client):
    added = {"retention.bytes": "2048", "segment.ms": "9", "delete.retention.ms": "7"}
    with ExitStack() as stack:
        rivals = [stack.enter_context(WireClient(siltmq_broker.bootstrap_servers)) for _ in added]
        for rival, (name, value) in zip(rivals, added.items(), strict=True):
            rival.send(alteration((SET, name, value)))
        assert [codes(rival.receive().responses) for rival in rivals] == [["none"]] * 3
    assert overrides(client) == ORIGINAL | added


def test_append_starts_from_the_inherited_list_and_adds_no_duplicate(client):
    assert codes(alter(client, (APPEND, "cleanup.policy", "delete"))) == ["none"]
    assert overrides(client)["cleanup.policy"] == "delete"


def test_subtracting_an_absent_item_keeps_the_list(client):
    assert codes(alter(client, (SUBTRACT, "cleanup.policy", "compact"))) == ["none"]
    assert overrides(client)["cleanup.policy"] == "delete"


def test_validate_only_changes_nothing(client):
    assert codes(alter(client, (DELETE, "retention.ms", None), validate_only=True)) == ["none"]
    assert overrides(client) == ORIGINAL


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ((SET, "retention.bytes", "plenty"), "invalid_config"),
        ((SET, "retention.bytes", None), "invalid_request"),
        ((SET, "retention.ms", "5"), "invalid_request"),
        ((SET, "flush.mode", "async"), "invalid_config"),
        ((APPEND, "retention.bytes", "1"), "invalid_config"),
        ((APPEND, "cleanup.policy", "shred"), "invalid_config"),
        ((SUBTRACT, "cleanup.policy", "delete"), "invalid_config"),
        ((SUBTRACT, "no.such.setting", "1"), "invalid_config"),
        ((9, "retention.bytes", "1"), "invalid_request"),
    ],
)
def test_one_bad_change_refuses_the_good_one_beside_it(client, change, code):
    assert codes(alter(client, (DELETE, "retention.ms", None), change)) == [code]
    assert overrides(client) == ORIGINAL


def test_a_broker_setting_is_refused_by_name(client):
    (result,) = alter(client, (SET, "num.partitions", "3"), target=(str(NODE_ID), BROKER))
    assert result.error_code.name == "invalid_request"
    assert "num.partitions" in result.error_message


def test_a_broker_has_no_overrides_so_deleting_one_succeeds(client):
    throttle, broker = "leader.replication.throttled.rate", (str(NODE_ID), BROKER)
    assert codes(alter(client, (DELETE, throttle, None), target=broker)) == ["none"]
    changes = (DELETE, throttle, None), (SET, "num.partitions", "3")
    assert codes(alter(client, *changes, target=broker)) == ["invalid_request"]
