import struct

from hypothesis import given
from hypothesis import strategies as st

from siltmq._rocketmq.grpc.transport.frames import Frames

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
RST_STREAM, PING, GOAWAY, CANCEL = 3, 6, 7, b"\0\0\0\x08"


def frame(kind, stream, payload):
    return struct.pack(">xHBBI", len(payload), kind, 0, stream) + payload


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, RST_STREAM, GOAWAY, 9]),
            st.integers(0, 9),
            st.just(CANCEL) | st.binary(max_size=20),
        ),
        max_size=8,
    ),
    st.integers(1, 60),
)
def test_all_but_goaway_passes_however_it_is_cut(sent, step):
    data, frames, portions = PREFACE + b"".join(frame(*each) for each in sent), Frames(), []
    for at in range(0, len(data), step):
        frames.add(data[at : at + step])
        portions.append(frames.take())
    passing = b"".join(frame(*each) for each in sent if each[0] != GOAWAY)
    assert b"".join(each.data for each in portions) == PREFACE + passing
    cancelled = [stream for kind, stream, code in sent if (kind, code) == (RST_STREAM, CANCEL)]
    assert [stream for each in portions for stream in each.cancelled] == cancelled


def test_a_flood_of_frames_takes_many_turns():
    frames, ping = Frames(), frame(PING, 0, bytes(8))
    frames.add(PREFACE + ping * 10_000)
    portions = [frames.take()]
    while not portions[-1].is_last:
        portions.append(frames.take())
    assert max(len(each.data) for each in portions) < 300 * len(ping)
    assert b"".join(each.data for each in portions) == PREFACE + ping * 10_000
