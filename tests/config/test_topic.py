import pytest

from siltmq._config import Settings, TopicSettings, normalize_topic_overrides
from siltmq._errors import ErrorCode, RefusedError


def test_a_topic_takes_the_brokers_value_unless_it_has_its_own():
    broker = Settings(log_retention_ms=5, message_max_bytes=7, flush_mode="async")
    topic = TopicSettings.resolve(broker, {"retention.ms": "1s", "segment.ms": "1"})
    assert (topic.retention_ms, topic.max_message_bytes, topic.flush_mode) == (1000, 7, "async")


def test_overrides_are_kept_in_the_spelling_that_kafkas_tools_expect():
    typed = {
        "retention.ms": "3 days",
        "retention.bytes": "unlimited",
        "message.timestamp.type": "logappendtime",
        "segment.bytes": "1MiB",
        "min.cleanable.dirty.ratio": ".25",
    }
    assert normalize_topic_overrides(typed) == {
        "retention.ms": "259200000",
        "retention.bytes": "-1",
        "message.timestamp.type": "LogAppendTime",
        "segment.bytes": "1048576",
        "min.cleanable.dirty.ratio": "0.25",
    }


@pytest.mark.parametrize(
    "check", [normalize_topic_overrides, lambda values: TopicSettings.resolve(Settings(), values)]
)
@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("cleanup.policy", "compact,", "must be delete or compact"),
        ("storage.layout", "own", "must be shared or dedicated"),
        ("compression.type", "brotli", "must be producer or uncompressed"),
        ("retention.consumed", "yes", "must be ignore or keep or delete"),
        ("unclean.leader.election.enable", "true", "only a replica that is in sync"),
        ("local.retention.ms", "1", "local.retention.ms is not supported"),
        ("retention.msec", "1", "did you mean retention.ms?"),
        ("retention.ms", "soon", "not a time"),
        ("retention.ms", None, "not a time"),
        ("segment.bytes", "big", "not a size"),
        ("max.message.bytes", "1GiB", "134,217,728"),
    ],
)
def test_an_override_that_is_not_served_is_refused_with_the_reason(check, key, value, words):
    with pytest.raises(RefusedError) as caught:
        check({key: value})
    assert caught.value.code == ErrorCode.INVALID_CONFIG
    assert words in str(caught.value)


@pytest.mark.parametrize("overrides", [{"\0" * 30_000: "1"}, {"retention.ms": "\0" * 30_000}])
def test_the_refusal_of_a_huge_key_or_value_stays_short(overrides):
    with pytest.raises(RefusedError) as caught:
        normalize_topic_overrides(overrides)
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("limit", [{"flush.ms": "0"}, {"flush.messages": "1000"}])
def test_a_limit_on_unsynced_data_is_taken_only_where_it_is_kept(limit):
    lax = Settings(flush_mode="async")
    assert TopicSettings.resolve(lax, limit | {"flush.mode": "sync"}).flush_mode == "sync"
    for broker, overrides in ((lax, limit), (Settings(), limit | {"flush.mode": "async"})):
        with pytest.raises(RefusedError, match=r"flush\.mode=sync"):
            TopicSettings.resolve(broker, overrides)


def test_kafkas_defaults_can_be_spelled_out_and_change_nothing():
    spelled = {
        "file.delete.delay.ms": "60000",
        "flush.messages": "9223372036854775807",
        "flush.ms": "9223372036854775807",
        "preallocate": "false",
        "unclean.leader.election.enable": "false",
    }
    lax = Settings(flush_mode="async")
    assert normalize_topic_overrides(spelled) == spelled
    assert TopicSettings.resolve(lax, spelled) == TopicSettings.resolve(lax, {})
