"""Reduces messages to their shape, and makes up messages of a given shape."""

import random
import secrets
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import chain

import cramjam

from siltmq._config.units import KIB, MIB
from siltmq._traffic.capture.layout import HEADER_SIZES, NULL, Headers, Message, size_of

_TOKEN_BYTES = 8
_SHAPE = struct.Struct(f"<{_TOKEN_BYTES}sB")
"""The key's token, and the percentage of its topic's values that compression leaves."""
_SAMPLE_BYTES = 64 * KIB
# Larger than a batch, so that a compressor never meets the same noise twice.
_NOISE_BYTES = 8 * MIB
_MAX_SHUFFLED_KEY_BYTES = 2


class Redactor:
    """Its secret lives only in memory, so nobody can later test a guess at a key."""

    def __init__(self) -> None:
        self._secret = secrets.token_bytes(32)
        self._shuffled: dict[int, list[int]] = {}

    def bodies(self, messages: Sequence[Message]) -> Iterator[bytes]:
        percentages = _compressed_percentages(messages)
        for each in messages:
            sizes = (HEADER_SIZES.pack(len(n.encode()), size_of(v)) for n, v in each.headers)
            yield _SHAPE.pack(self._token(each.key), percentages[each.topic]) + b"".join(sizes)

    def _token(self, key: bytes | None) -> bytes:
        if not key:
            return b""
        size = len(key)
        if size > _MAX_SHUFFLED_KEY_BYTES:
            return blake2b(key, digest_size=_TOKEN_BYTES, key=self._secret).digest()
        # A hash that is cut to so few bytes would merge many keys.
        if size not in self._shuffled:
            self._shuffled[size] = secrets.SystemRandom().sample(range(256**size), 256**size)
        return self._shuffled[size][int.from_bytes(key)].to_bytes(size)


def _compressed_percentages(messages: Sequence[Message]) -> dict[int, int]:
    """Of many values together, as in a batch. That also says little about any one of them."""
    samples: defaultdict[int, bytearray] = defaultdict(bytearray)
    for each in messages:
        sample = samples[each.topic]
        if each.value and len(sample) < _SAMPLE_BYTES:
            sample += each.value[: _SAMPLE_BYTES - len(sample)]
    return {
        topic: min(100, round(100 * len(cramjam.zstd.compress(sample, 3)) / max(len(sample), 1)))
        for topic, sample in samples.items()
    }


class Imitator:
    def __init__(self, largest_bytes: int) -> None:
        """A shape of a larger message is a ValueError."""
        self._largest_bytes = largest_bytes
        self._random = random.Random()
        self._used_bytes = 0

    def contents(
        self, body: bytes, key_size: int, value_size: int, header_count: int
    ) -> tuple[bytes | None, bytes | None, Headers]:
        token, percentage = _SHAPE.unpack_from(body)
        pairs = list(HEADER_SIZES.iter_unpack(body[_SHAPE.size :]))
        sizes = key_size, value_size, *chain(*pairs)
        if min(sizes) < NULL or sum(max(size, 0) for size in sizes) > self._largest_bytes:
            raise ValueError(sizes)
        if percentage > 100 or len(pairs) != header_count:
            raise ValueError(body)
        key = None if key_size == NULL else (token * (key_size // _TOKEN_BYTES + 1))[:key_size]
        headers: Headers = [("h" * name, self._filler(size, percentage)) for name, size in pairs]
        return key, self._filler(value_size, percentage), headers

    @cached_property
    def _noise(self) -> bytes:
        return self._random.randbytes(_NOISE_BYTES)

    def _filler(self, size_bytes: int, percentage: int) -> bytes | None:
        """Noise for the part that compression left, and zeros for the rest."""
        if size_bytes == NULL:
            return None
        noise_bytes = (size_bytes * percentage + 50) // 100
        if noise_bytes > _NOISE_BYTES:
            return self._random.randbytes(noise_bytes).ljust(size_bytes, b"\0")
        start = self._used_bytes if self._used_bytes + noise_bytes <= _NOISE_BYTES else 0
        self._used_bytes = start + noise_bytes
        return self._noise[start : self._used_bytes].ljust(size_bytes, b"\0")
