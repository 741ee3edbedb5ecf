import json

import pytest

from siltmq._http.dashboard.contents import MAX_TEXT_BYTES, glance, key_query, rendering


def test_indenting_json_changes_nothing_but_white_space():
    shown = rendering(rb'{"a":19.90,"a":[1e400, 12345678901234567890],"b\"{,":{ },"c":"\u00e9 "}')
    assert shown.text.splitlines() == [
        "{",
        '  "a": 19.90,',
        '  "a": [',
        "    1e400,",
        "    12345678901234567890",
        "  ],",
        r'  "b\"{,": { },',
        r'  "c": "\u00e9 "',
        "}",
    ]


@pytest.mark.parametrize(
    ("data", "forms"),
    [
        (b"[1]", ["json", "text", "hex"]),
        (b"[1", ["text", "hex"]),
        (b"[" * 50_000, ["text", "hex"]),
        (json.dumps(["x" * MAX_TEXT_BYTES]).encode(), ["text", "hex"]),
        (b"x" + "é".encode() * MAX_TEXT_BYTES, ["text", "hex"]),
        (b"\x08\x01\x12\x03tea", ["hex", "text"]),
        (b"caf\xc3", ["hex"]),
        (b"\0\0\0\x07", ["hex"]),
    ],
    ids=range(8),
)
def test_bytes_are_offered_only_in_forms_that_they_have(data, forms):
    shown = rendering(data, "json")
    assert (shown.form, shown.forms) == (forms[0], forms)


def test_null_and_empty_differ_from_each_other_and_from_their_names():
    assert [glance(each).kind for each in (None, b"", b"null")] == ["null", "empty", "text"]


def test_a_key_that_no_field_could_hold_is_asked_for_in_hex():
    assert key_query("é 1".encode()) == {"key": "é 1"}
    assert key_query(b"a\n") == {"key": "610a", "key_as": "hex"}
