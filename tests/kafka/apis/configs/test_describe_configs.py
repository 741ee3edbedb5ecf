import pytest

from tests.support.admin_requests import (
    BROKER,
    DEFAULT_SOURCE,
    NODE_ID,
    STATIC_SOURCE,
    TOPIC_SOURCE,
    codes,
    create_topic,
    resource,
)

pytestmark = pytest.mark.siltmq({"log.retention.ms": 5_000_000, "etcd.password": "hunter2"})

LONG = 5


def describe(client, *resources, version=4, **fields):
    return client.ask("describe_configs", version, resources=resources, **fields).results


def by_name(result):
    return {config.name: config for config in result.configs}


@pytest.mark.parametrize("version", range(1, 5))
def test_each_topic_setting_says_where_its_value_comes_from(client, version):
    create_topic(client, "own", settings={"retention.ms": "1000"})
    create_topic(client, "plain")
    own, plain = map(by_name, describe(client, resource("own"), resource("plain"), version=version))
    shown = [own["retention.ms"], plain["retention.ms"], plain["cleanup.policy"]]
    assert [(each.value, each.config_source, each.read_only) for each in shown] == [
        ("1000", TOPIC_SOURCE, False),
        ("5000000", STATIC_SOURCE, False),
        ("delete", DEFAULT_SOURCE, False),
    ]


def test_synonyms_and_documentation_come_only_when_asked_for(client):
    create_topic(client, settings={"retention.ms": "1000"})
    asked = resource(configuration_keys=["retention.ms"])
    (brief,) = describe(client, asked)[0].configs
    assert (brief.synonyms, brief.documentation, brief.config_type) == ((), None, LONG)
    (full,) = describe(client, asked, include_synonyms=True, include_documentation=True)[0].configs
    assert "kept" in full.documentation
    assert [(each.name, each.value, each.source) for each in full.synonyms] == [
        ("retention.ms", "1000", TOPIC_SOURCE),
        ("log.retention.ms", "5000000", STATIC_SOURCE),
        ("log.retention.ms", "604800000", DEFAULT_SOURCE),
    ]


def test_broker_settings_are_shown_as_read_only(client):
    configs = by_name(describe(client, resource(str(NODE_ID), BROKER))[0])
    assert configs["log.retention.ms"].value == "5000000"
    assert configs["num.partitions"].config_source == DEFAULT_SOURCE
    assert all(config.read_only for config in configs.values())


def test_a_password_is_not_shown(client):
    (result,) = describe(client, resource(str(NODE_ID), BROKER), include_synonyms=True)
    sensitive = {each.name for each in result.configs if each.is_sensitive}
    assert sensitive == {"auth.admin.password", "etcd.password", "tls.key.password"}
    assert "hunter2" not in repr(result)


def test_there_are_no_cluster_wide_dynamic_defaults(client):
    (result,) = describe(client, resource("", BROKER))
    assert (result.error_code, result.configs) == (0, ())


def test_a_repeated_resource_is_answered_once_with_every_key_asked_for(client):
    create_topic(client)
    keyed = [resource(configuration_keys=[key]) for key in ("retention.ms", "flush.mode", "nope")]
    (some,) = describe(client, *keyed * 100)
    assert by_name(some).keys() == {"retention.ms", "flush.mode"}
    assert describe(client, keyed[0], resource(), keyed[1]) == describe(client, resource())


@pytest.mark.parametrize(
    ("asked", "code"),
    [
        (resource("missing"), "unknown_topic_or_partition"),
        (resource("a/b"), "invalid_topic_exception"),
        (resource("99", BROKER), "invalid_request"),
        (resource("x" * 32_767, BROKER), "invalid_request"),
        (resource(str(NODE_ID), resource_type=8), "invalid_request"),
    ],
)
def test_a_resource_that_is_not_here_is_refused_alone(client, asked, code):
    assert codes(describe(client, asked, resource("", BROKER))) == [code, "none"]
