from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._rocketmq.remoting.wire.fastjson import ObjectKey, dumps, loads

TEXTS = st.text(max_size=5)
PLAIN = st.none() | st.booleans() | st.integers() | TEXTS
KEYS = TEXTS | st.integers() | st.dictionaries(TEXTS, PLAIN, max_size=2).map(ObjectKey)
VALUES = st.recursive(
    PLAIN,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


def test_keys_that_are_numbers_or_objects_are_unquoted_and_there_are_no_spaces():
    value = {"brokerAddrs": {0: "h:1"}, "table": {ObjectKey(queueId=1, topic="t"): [5, True]}}
    text = b'{"brokerAddrs":{0:"h:1"},"table":{{"queueId":1,"topic":"t"}:[5,true]}}'
    assert dumps(value) == text
    assert loads(text) == loads(text.replace(b",", b" ,\n\t").replace(b"{", b"{ ")) == value


@given(VALUES)
def test_what_is_written_is_read_back(value):
    assert loads(dumps(value)) == value


@given(st.text('{}[]:,"\\1e- nul', max_size=20))
def test_any_text_is_read_or_refused(text):
    with suppress(ValueError):
        loads(text.encode())


@pytest.mark.parametrize(
    "text",
    [b"", b"{1:2", b"{1:2}x", b"{1:2,}", b"{[1]:2}", b"{" * 9999, b"[" * 99_999, bytes(5 << 20)],
    ids=lambda text: str(text[:9]),
)
def test_broken_deep_and_huge_bodies_are_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        loads(text)
