from siltmq._config import Settings, SettingSource, ValueType, describe_broker, describe_topic


def by_name(views):
    return {view.name: view for view in views}


def test_a_topics_value_lists_what_it_overrides_in_order():
    broker = Settings.from_mapping({"log.retention.hours": 1})
    view = by_name(describe_topic(broker, {"retention.ms": "5"}))["retention.ms"]
    assert (view.value, view.source, view.kind) == ("5", SettingSource.TOPIC, ValueType.LONG)
    assert view.synonyms == (
        ("retention.ms", "5", SettingSource.TOPIC),
        ("log.retention.ms", "3600000", SettingSource.STATIC_BROKER),
        ("log.retention.ms", "604800000", SettingSource.DEFAULT),
    )


def test_a_topic_without_overrides_shows_the_brokers_values_and_the_defaults():
    views = by_name(describe_topic(Settings.from_mapping({"flush.mode": "async"}), {}))
    assert views["flush.mode"].synonyms[0][1:] == ("async", SettingSource.STATIC_BROKER)
    assert views["cleanup.policy"].synonyms[0][1:] == ("delete", SettingSource.DEFAULT)
    assert views["segment.index.bytes"].doc.startswith("No effect")


def test_a_broker_setting_given_its_default_value_still_counts_as_set():
    views = by_name(describe_broker(Settings.from_mapping({"num.partitions": 1})))
    assert views["num.partitions"].source == SettingSource.STATIC_BROKER
    assert views["node.id"].source == SettingSource.DEFAULT


def test_broker_settings_are_read_only_and_spelled_as_kafka_does():
    views = by_name(describe_broker(Settings()))
    assert all(view.read_only for view in views.values())
    assert views["auto.create.topics.enable"].value == "true"
    assert views["broker.rack"].value is None


def test_a_broker_setting_is_shown_under_each_of_its_names():
    given = {"advertise": "[::1]:19092", "node.id": 7, "log.retention.ms": "90 min"}
    views = by_name(describe_broker(Settings.from_mapping(given)))
    expected = {
        "advertised.listeners": ("PLAINTEXT://[::1]:19092", SettingSource.STATIC_BROKER),
        "listeners": ("PLAINTEXT://127.0.0.1:9092", SettingSource.DEFAULT),
        "broker.id": ("7", SettingSource.STATIC_BROKER),
        "log.retention.minutes": ("90", SettingSource.STATIC_BROKER),
        "log.retention.hours": (None, SettingSource.STATIC_BROKER),
        "log.roll.hours": ("168", SettingSource.DEFAULT),
    }
    assert {name: (views[name].value, views[name].source) for name in expected} == expected


def test_no_limit_is_shown_alike_in_every_unit():
    views = by_name(describe_broker(Settings.from_mapping({"log.retention.ms": -1})))
    assert views["log.retention.hours"].value == views["log.retention.ms"].value == "-1"
