import random

import lz4.frame
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.compression import Codec, Inflater, deflate, inflate
from tests.kernels.garbage import mangle
from tests.support.batches import CODECS, compress, decompress

DATA = random.Random(1).randbytes(100) * 1000
TOO_LARGE, INVALID = ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.INVALID_RECORD
every_codec = pytest.mark.parametrize("codec", CODECS[1:])


def outcome(codec, packed, room_bytes=1 << 18):
    """What the bytes inflate to, or the error code."""
    number = Codec.SNAPPY if codec == "xerial" else Codec[codec.upper()]
    try:
        return bytes(inflate(number, memoryview(packed), memoryview(bytearray(room_bytes))))
    except RefusedError as refusal:
        return refusal.code


@every_codec
@settings(max_examples=30)
@given(piece=st.binary(min_size=1), repeats=st.integers(1, 3000))
def test_an_exact_fit_inflates_and_one_byte_more_is_too_large(codec, piece, repeats):
    data = piece * repeats
    packed = compress(codec, data)
    assert outcome(codec, packed, len(data)) == data
    assert outcome(codec, packed, len(data) - 1) == outcome(codec, packed, 0) == TOO_LARGE


@every_codec
def test_the_densest_data_is_valid_but_may_be_too_large(codec):
    data = bytes(8 << 20)
    packed = compress(codec, data)
    assert outcome(codec, packed) == TOO_LARGE
    assert outcome(codec, packed, len(data)) == data


@every_codec
def test_every_truncation_is_invalid(codec):
    packed = compress(codec, DATA[:3000])
    # Java's snappy framing has no end mark, so its header alone is an empty stream.
    sizes = [size for size in range(len(packed)) if (codec, size) != ("xerial", 16)]
    assert {outcome(codec, packed[:size], 3000) for size in sizes} == {INVALID}


@every_codec
@pytest.mark.parametrize("garbage", [b"\0", b"\xff" * 4, b"some more bytes"])
@pytest.mark.parametrize("room_bytes", [len(DATA), 2 * len(DATA)])
def test_trailing_garbage_is_invalid(codec, garbage, room_bytes):
    assert outcome(codec, compress(codec, DATA) + garbage, room_bytes) == INVALID


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_all_members_of_a_stream_count_against_the_limit(codec):
    packed = compress(codec, DATA) + compress(codec, b"end")
    assert outcome(codec, packed, len(DATA) + 3) == DATA + b"end"
    assert outcome(codec, packed, len(DATA)) == TOO_LARGE


def test_frames_from_the_reference_libraries_inflate():
    sized = lz4.frame.compress(DATA, block_linked=False, block_checksum=True, store_size=True)
    unsized = zstandard.ZstdCompressor(write_content_size=False).compress(DATA)
    assert outcome("lz4", sized) == outcome("zstd", unsized) == DATA


def test_linked_lz4_blocks_are_invalid_since_java_clients_cannot_read_them():
    assert outcome("lz4", lz4.frame.compress(DATA, block_linked=True)) == INVALID


@pytest.mark.parametrize("codec", ["gzip", "xerial", "lz4", "zstd"])
def test_what_is_deflated_inflates_again_however_large_it_is(codec):
    number, inflater = Codec.SNAPPY if codec == "xerial" else Codec[codec.upper()], Inflater()
    for data in (b"x", DATA * 3, bytes(5 << 20), DATA[:100]):
        packed = bytes(deflate(number, memoryview(data)))
        assert decompress(codec, packed) == inflater(number, packed) == data


@pytest.mark.parametrize(("window_bits", "expected"), [(27, b"abc"), (28, INVALID), (41, INVALID)])
def test_a_zstd_frame_may_not_ask_for_a_huge_window(window_bits, expected):
    header = b"\x28\xb5\x2f\xfd\x00" + bytes([(window_bits - 10) << 3])
    last_raw_block = (3 << 3 | 1).to_bytes(3, "little") + b"abc"
    assert outcome("zstd", header + last_raw_block) == expected


def test_a_snappy_block_that_cannot_hold_what_it_claims_is_invalid_and_not_too_large():
    assert outcome("snappy", b"\xff\xff\xff\xff\x0f\x00a") == INVALID


@every_codec
def test_garbage_gets_a_verdict_and_no_other_error(codec):
    rng, packed = random.Random(1), compress(codec, DATA[:300])
    outcomes = {outcome(codec, mangle(rng, packed), 400) for _ in range(1500)}
    assert {INVALID} <= {o for o in outcomes if not isinstance(o, bytes)} <= {INVALID, TOO_LARGE}


@pytest.mark.parametrize("number", [5, 6, 7])
def test_a_stored_batch_of_no_known_codec_is_invalid(number):
    with pytest.raises(RefusedError, match=f"there is no codec {number}"):
        Inflater()(number, b"packed")
