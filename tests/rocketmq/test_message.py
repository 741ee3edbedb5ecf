from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._records.batch import NewRecord
from siltmq._rocketmq import system_properties
from siltmq._rocketmq.message import Hold, Message, from_record, to_record
from siltmq._rocketmq.properties import (
    message_of,
    pack_properties,
    parse_properties,
    properties_of,
)
from tests.support.awkward_records import HOLDING, records

NOW_MS = 1_800_000_000_000
ADDED = {b"silt-id", b"silt-born", b"silt-keys"}
_OURS = [each.decode() for each in HOLDING] + ["silt-tag", "silt-born", "silt-rmq-DELAY"]
_OURS += ["silt-user-silt-tag", "silt-raw.0.silt-delay-ms", "silt-raw.1.a", "silt-raw.0.silt-tag"]
_text = st.text(max_size=4)
_int32 = st.integers(-(2**31), 2**31 - 1)
messages = st.builds(
    Message,
    st.binary(max_size=3),
    _text.map("id".__add__),
    _text,
    _text,
    _text,
    _int32,
    _int32,
    st.integers(0, 2 * NOW_MS),
    st.sampled_from(["", "10.0.0.1:80", "a host"]),
    st.dictionaries(
        st.sampled_from([*_OURS, "silt-raw.key", "silt-raw.value", "DELAY", "TAGS", "a"]) | _text,
        st.sampled_from(["text:5", "null", "base64:/w==", "base64:/", "5"]) | _text,
        max_size=5,
    ),
    st.dictionaries(st.sampled_from(sorted(system_properties.STORED)), _text, max_size=2),
)


def over_the_classic_wire(message):
    packed = pack_properties(properties_of(message))
    arrived = message_of(parse_properties(packed.decode()), message.body)
    return replace(arrived, flag=message.flag, reconsume_times=message.reconsume_times)


def by_name(headers):
    grouped = {}
    for name, value in headers:
        grouped.setdefault(name, []).append(value)
    return grouped


def test_a_message_has_the_documented_headers():
    message = Message(
        b"v", "ID", "paid", "a b", "k", 7, 2, 5, "10.0.0.1:80", {"n": "1", "silt-tag": "x"}
    )
    message.system["RETRY_TOPIC"] = "t"
    record = to_record(message, NOW_MS, Hold(delay_ms=9, half_group="g"))
    assert record[:3] == (NOW_MS, b"k", b"v")
    assert [b"=".join(each).decode() for each in record.headers] == [
        *(
            "n=1",
            "silt-user-silt-tag=x",
            "silt-rmq-RETRY_TOPIC=t",
            "silt-tag=paid",
            "silt-keys=a b",
        ),
        *("silt-id=ID", "silt-flag=7", "silt-retries=2", "silt-born=5 10.0.0.1:80"),
        *("silt-delay-ms=9", "silt-half-group=g"),
    ]
    assert from_record(record, "", is_classic=True, is_held=True) == replace(
        message, stored_ms=NOW_MS
    )


def test_what_rocketmq_cannot_carry_has_the_documented_escapes():
    headers = [(b"a", b"1"), (b"a", b"2"), (b"n", None), (b"e", b""), (b"b", b"\x00\x01")]
    headers += [(b"DELAY", b"3"), (b"silt-delay-ms", b"9"), (b"\xff x", b"v")]
    message = from_record(NewRecord(5, b"\xff", None, headers), "ID", is_classic=True)
    assert properties_of(message) == {
        "UNIQ_KEY": "ID",
        "silt-raw.key": "base64:/w==",
        "silt-raw.value": "null",
        "silt-raw.0.a": "text:1",
        "a": "2",
        "silt-raw.0.n": "null",
        "silt-raw.0.e": "text:",
        "silt-raw.0.b": "base64:AAE=",
        "silt-raw.0.DELAY": "text:3",
        "silt-raw.0.silt-delay-ms": "text:9",
        "silt-raw.0.%FF%20x": "text:v",
    }


def test_a_key_shows_as_keys_only_if_kafka_wrote_it_and_named_no_others():
    def keys_with(*headers):
        message = from_record(NewRecord(5, b"k", b"v", headers), "", is_classic=True)
        return message.sharding_key, message.keys

    assert keys_with() == ("k", "k")
    assert keys_with((b"silt-keys", b"a b")) == ("k", "a b")
    assert keys_with((b"silt-born", b"5")) == ("k", "")


def test_a_delivered_message_tells_when_it_was_sent_and_due():
    headers = [(b"silt-deliver-at", b"8"), (b"silt-origin-offset", b"3"), (b"silt-sent-at", b"5")]
    message = from_record(NewRecord(9, None, b"v", headers), "", is_classic=True)
    assert message == Message(b"v", born_ms=5, stored_ms=9, due_ms=8)


@settings(max_examples=150)
@given(messages)
def test_a_message_comes_back_whole_and_no_property_holds_it_back(message):
    record = to_record(message, NOW_MS)
    assert from_record(record, "", is_classic=False) == replace(message, stored_ms=NOW_MS)
    assert not {name for name, _ in record.headers} & set(HOLDING)


@pytest.mark.parametrize("is_classic", [True, False])
@settings(max_examples=150)
@given(record=records)
def test_a_record_that_is_consumed_and_sent_on_stays_the_same(is_classic, record):
    kept = [each for each in record.headers if each[0] not in HOLDING]
    message = from_record(record._replace(headers=kept), "DERIVED", is_classic=is_classic)
    copy = to_record(over_the_classic_wire(message) if is_classic else message, NOW_MS)
    assert (copy.key, copy.value) == (record.key, record.value)
    before, after = by_name(kept), by_name(copy.headers)
    for name in ADDED:
        old, new = before.pop(name, []), after.pop(name, [])
        assert new[: len(old)] == old or (name == b"silt-born" and new[:-1] == old[:-1])
        assert len(new) <= len(old) + 1
    assert after == before


@given(records)
def test_no_header_poses_as_a_system_property_or_holds_a_copy_back(record):
    message = from_record(record, "DERIVED", is_classic=True)
    arrived = over_the_classic_wire(message)
    assert arrived.properties == message.properties
    assert {f"silt-rmq-{name}".encode() for name in arrived.system} <= dict(record.headers).keys()
    copy = to_record(arrived, NOW_MS)
    assert not {name for name, _ in copy.headers} & set(HOLDING)
    assert (copy.key, copy.value) == (record.key, record.value)


def test_an_escape_in_disguise_stays_a_property_and_spoils_neither_key_nor_value():
    properties = {
        "silt-raw.0.silt-tag": "text:x",
        "silt-raw.key": "text:",
        "silt-raw.value": "null",
    }
    record = to_record(Message(properties=properties), NOW_MS)
    assert record[1:3] == (b"", None)
    assert record.headers[:-1] == [(b"silt-user-silt-raw.0.silt-tag", b"text:x")]


def test_a_classic_send_keeps_what_outlasts_it():
    text = "WAIT\1true\2MIN_OFFSET\0010\2DELAY\0013\2SHARDING_KEY\1k\2n\1a\1b\2empty\1\2\1v\2junk"
    message = message_of(parse_properties(text), b"")
    assert (message.sharding_key, message.properties) == ("k", {"n": "a\1b"})
    assert message.system == {"DELAY": "3", "SHARDING_KEY": "k"}
