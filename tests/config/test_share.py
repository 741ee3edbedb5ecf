import pytest

from siltmq._config import Settings, normalize_group_overrides, resolve_share_settings
from siltmq._config.share import parse_look_back_ms
from siltmq._errors import ErrorCode, RefusedError

DEFAULTS = Settings.from_mapping({})


def resolved(overrides, settings=DEFAULTS):
    return resolve_share_settings(settings, normalize_group_overrides(settings, overrides))


def test_the_group_comes_before_the_broker_and_a_default_is_told_from_a_given_value():
    settings = Settings.from_mapping(
        {"group.share.delivery.count.limit": 5, "group.share.record.lock.duration.ms": "20s"}
    )
    own = {"share.record.lock.duration.ms": "1min", "share.retry.backoff.ms": "[10s, 2h]"}
    found = resolved(own, settings)
    assert (found.record_lock_duration_ms, found.retry_backoff_ms) == (60_000, (10_000, 7_200_000))
    assert found.given == {*own, "share.delivery.count.limit"}
    assert (resolved({}).delivery_count_limit, resolved({}).given) == (5, set())


@pytest.mark.parametrize(
    ("text", "look_back_ms"),
    [("earliest", None), ("by_duration:PT0.5S", 500), ("by_duration:P1DT2H3M", 93_780_000)],
)
def test_a_group_may_start_some_time_back(text, look_back_ms):
    start = resolved({"share.auto.offset.reset": text}).auto_offset_reset
    assert parse_look_back_ms(start) == look_back_ms


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("share.auto.offset.reset", "none"),
        ("share.auto.offset.reset", "by_duration:P"),
        ("share.auto.offset.reset", "by_duration:PT"),
        ("share.auto.offset.reset", "by_duration:-PT1H"),
        ("share.record.lock.duration.ms", "14999"),
        ("share.delivery.count.limit", "0"),
        ("share.partition.max.record.locks", "4001"),
        ("share.retry.backoff.ms", ""),
        ("share.retry.backoff.ms", "1s,8d"),
        ("share.retry.backoff.ms", ",".join(["1"] * 65)),
        ("share.isolation.level", "serializable"),
        ("errors.deadletterqueue.topic.name", "dead letters"),
        ("errors.deadletterqueue.topic.name", "__internal"),
    ],
)
def test_a_bad_value_is_refused_by_name(key, text):
    with pytest.raises(RefusedError, match=key) as caught:
        resolved({key: text})
    assert caught.value.code is ErrorCode.INVALID_CONFIG


def test_heartbeats_must_come_within_the_session():
    settings = Settings.from_mapping({"group.share.min.session.timeout.ms": 1000})
    with pytest.raises(RefusedError, match="must be below"):
        resolved({"share.session.timeout.ms": "5s"}, settings)
