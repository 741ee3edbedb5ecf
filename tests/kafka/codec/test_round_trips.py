import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._errors import MalformedError
from tests.kafka.codec.declared import MESSAGES, REQUESTS, values

quick = settings(max_examples=10)


@pytest.mark.parametrize("declared", MESSAGES)
@quick
@given(st.data())
def test_a_message_survives_a_round_trip(declared, data):
    message = data.draw(values(declared.shape))
    assert declared.decode(declared.encode(message)) == message


@pytest.mark.parametrize("declared", REQUESTS)
@quick
@given(st.data())
def test_a_request_cut_short_anywhere_is_malformed(declared, data):
    whole = declared.encode(data.draw(values(declared.shape)))
    for size_bytes in range(len(whole)):
        with pytest.raises(MalformedError):
            declared.decode(whole[:size_bytes])


@pytest.mark.parametrize("declared", REQUESTS)
@quick
@given(st.data(), st.binary(min_size=1, max_size=6))
def test_a_garbled_request_is_either_malformed_or_a_sound_request(declared, data, garbage):
    whole = declared.encode(data.draw(values(declared.shape)))
    for at in range(len(whole)):
        with contextlib.suppress(MalformedError):
            message = declared.decode(whole[:at] + garbage + whole[at + len(garbage) :])
            assert isinstance(message, declared.cls)
            assert declared.encode(message)
