"""Records that strain the mapping to RocketMQ's messages."""

from hypothesis import strategies as st

from siltmq._records.batch import NewRecord

HOLDING = b"silt-delay-ms silt-deliver-at silt-half-group silt-half-check-ms".split()
HOLDING += [b"silt-origin-offset", b"silt-sent-at"]
_NAMES = b"""a b silt-tag silt-keys silt-id silt-born silt-flag silt-retries silt-other
    silt-rmq-DELAY silt-rmq-__BORNHOST silt-rmq-TAGS
    silt-raw.0.a silt-raw.key DELAY TAGS UNIQ_KEY WAIT RETRY_TOPIC
    __RMQ.TRANSIENT.X silt-user-a silt-user-silt-tag silt-user-silt-raw.0.a silt-user-silt-raw.key
    """.split()
_VALUES = [
    *b"0 -0 007 3 -5 2147483647 2147483648 -2147483648 253402300799999 253402300800000".split(),
    *b"9223372036854775807 9223372036854775808 null text:x base64:/w== \x01 a\x02b".split(),
    *(b"", b"5 ", b"5 10.0.0.1:80", b"5 [::1]:80", b"5 shop-7", b"5 10.0.0.1:65536", b"-5 a"),
    *(b"\xed\xa0\x80", b"\xc0\x80", b"\xe0\x9f\xbf", b"\xf4\x90\x80\x80", b"\xf0\x8f\xbf\xbf"),
]

_data = st.binary(max_size=5) | st.text(max_size=3).map(str.encode)
values = st.none() | st.sampled_from(_VALUES) | _data
_headers = st.lists(st.tuples(st.sampled_from(_NAMES + HOLDING) | _data, values), max_size=8)
_delivered = st.just([]) | st.tuples(*[st.sampled_from([b"7", b"7", b"1234", b"x"])] * 3).map(
    lambda numbers: list(zip(HOLDING[1:2] + HOLDING[4:], numbers, strict=True))
)
records = st.builds(
    NewRecord,
    st.integers(-1, 2**62),
    values,
    values,
    st.builds(list.__add__, _headers, _delivered),
)
