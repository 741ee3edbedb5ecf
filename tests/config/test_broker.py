from pathlib import Path

import pytest

from siltmq._config import Address, SettingError, Settings


def refusal(values):
    with pytest.raises(SettingError) as caught:
        Settings.from_mapping(values)
    return str(caught.value)


def test_the_defaults_are_durable_and_on_loopback():
    settings = Settings.from_mapping({})
    assert settings.flush_mode == "sync"
    assert (settings.listen, settings.http) == (("127.0.0.1", 9092), ("127.0.0.1", 9080))
    assert settings.log_dirs == (Path("siltmq-data"),)


def test_text_and_python_values_give_the_same_settings():
    as_text = {"num.partitions": "3", "delete.topic.enable": "False", "flush.mode": "ASYNC"}
    natural = {"num_partitions": 3, "delete_topic_enable": False, "flush_mode": "async"}
    expected = Settings(num_partitions=3, delete_topic_enable=False, flush_mode="async")
    assert Settings.from_mapping(as_text) == Settings.from_mapping(natural) == expected


@pytest.mark.parametrize(
    ("values", "retention_ms"),
    [
        ({"log.retention.hours": 2}, 7_200_000),
        ({"log.retention.hours": "30m"}, 1_800_000),
        ({"log.retention.hours": -1}, -1),
        ({"log.retention.minutes": 1, "log.retention.hours": 2}, 60_000),
        ({"log.retention.ms": 5, "log.retention.minutes": 1, "log.retention.hours": 2}, 5),
    ],
)
def test_the_finest_spelling_of_retention_wins_as_in_kafka(values, retention_ms):
    assert Settings.from_mapping(values).log_retention_ms == retention_ms


def test_kafkas_older_names_are_served():
    settings = Settings.from_mapping({"broker.id": 7, "log.dir": "/d", "log.roll.hours": 1})
    assert (settings.node_id, settings.log_dirs) == (7, (Path("/d"),))
    assert settings.log_roll_ms == 3_600_000


def test_a_mistyped_key_is_refused_with_the_nearest_one():
    expected = "unknown setting 'num.partition'; did you mean num.partitions?"
    assert refusal({"num.partition": 3}) == expected


def test_a_key_like_no_other_gets_no_suggestion():
    assert refusal({"colour": "red"}) == "unknown setting 'colour'"


@pytest.mark.parametrize(
    "key",
    ["remote.log.dir", "delegation.token.secret.key", "ssl.keystore.password", "zookeeper.set.acl"],
)
def test_a_feature_that_is_not_served_is_refused_by_name(key):
    assert refusal({key: "x"}).startswith(f"'{key}' is not supported by this version: ")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"default.replication.factor": 3}, "above 1 needs a cluster; see --etcd"),
        ({"log.segment.bytes": "2GiB"}, "from 1,024 to 2,147,483,647"),
        ({"log.cleanup.policy": "compact,shred"}, "must be delete or compact"),
        ({"group.min.session.timeout.ms": "1h"}, "above group.max.session.timeout.ms"),
        ({"http": "127.0.0.1:9092"}, "each needs its own port"),
    ],
)
def test_a_value_that_cannot_be_served_is_refused_with_the_reason(values, words):
    assert words in refusal(values)


def test_settings_without_effect_are_accepted_and_remembered_by_name():
    settings = Settings.from_mapping({"num.io.threads": 8, "log.cleaner.threads": 1})
    assert settings == Settings()
    assert settings.without_effect == ("log.cleaner.threads", "num.io.threads")


def test_a_plaintext_listener_of_any_name_is_served_and_the_controllers_is_left_out():
    settings = Settings.from_mapping(
        {
            "listeners": "quorum://localhost:2, APPS://localhost:1",
            "advertised.listeners": "APPS://mq.example:3",
            "controller.listener.names": "QUORUM",
            "listener.security.protocol.map": "QUORUM:SSL,APPS:PLAINTEXT",
        }
    )
    assert settings.listen == Address("localhost", 1)
    assert settings.advertise == Address("mq.example", 3)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"listeners": "SSL://localhost:1"}, "needs a certificate"),
        ({"listeners": "PLAINTEXT://localhost:1,SASL_SSL://localhost:2"}, "one listener"),
        ({"listeners": "SSL://localhost:1", "listen": "localhost:2"}, "needs a certificate"),
        (
            {"listeners": "A://localhost:1", "listener.security.protocol.map": "A:SSL"},
            "needs a certificate",
        ),
        ({"listeners": "PLAINTEXT://a:1,PLAINTEXT://b:2"}, "one listener for clients"),
        ({"listeners": "localhost:1"}, "PLAINTEXT://HOST:PORT"),
    ],
)
def test_listeners_that_would_be_half_served_are_refused(values, words):
    assert words in refusal(values)
