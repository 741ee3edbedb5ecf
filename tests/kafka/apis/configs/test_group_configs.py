"""The three config APIs, about a group."""

from tests.support.consumer_requests import WireMember

SESSION, INTERVAL = "consumer.session.timeout.ms", "consumer.heartbeat.interval.ms"
BILLING = {"resource_type": 32, "resource_name": "billing"}
OF_GROUP, DEFAULT = 8, 5


def alter(client, changes, resource=BILLING, **fields):
    configs = [
        {"name": name, "value": value, "config_operation": int(value is None)}
        for name, value in changes.items()
    ]
    resources = [resource | {"configs": configs}]
    reply = client.ask("incremental_alter_configs", 1, resources=resources, **fields)
    return reply.responses[0].error_code.name


def shown(client):
    resources = [BILLING | {"configuration_keys": [SESSION, INTERVAL]}]
    (result,) = client.ask("describe_configs", 4, resources=resources).results
    return {each.name: (each.value, each.config_source) for each in result.configs}


def test_a_setting_is_shown_listed_and_applied_until_it_is_deleted(client):
    def listed():
        reply = client.ask("list_config_resources", 1, resource_types=[32])
        return [each.resource_name for each in reply.config_resources]

    assert alter(client, {INTERVAL: "7000"}) == "none"
    assert alter(client, {SESSION: "50000"}, validate_only=True) == "none"
    assert shown(client) == {INTERVAL: ("7000", OF_GROUP), SESSION: ("45000", DEFAULT)}
    assert listed() == ["billing"]
    ann = WireMember(client).settle(0)
    assert ann.send().heartbeat_interval.total_seconds() == 7

    assert alter(client, {INTERVAL: None}) == "none"
    assert (shown(client)[INTERVAL], listed()) == (("5000", DEFAULT), [])
    assert ann.send().heartbeat_interval.total_seconds() == 5


def test_a_bad_setting_is_refused(client):
    for changes in ({SESSION: "1000"}, {INTERVAL: "15001"}, {SESSION: "soon"}, {"colour": "red"}):
        assert alter(client, changes) == "invalid_config", changes
    assert alter(client, {SESSION: "50000"}, BILLING | {"resource_name": ""}) == "invalid_request"
    assert shown(client) == {INTERVAL: ("5000", DEFAULT), SESSION: ("45000", DEFAULT)}
