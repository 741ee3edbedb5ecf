from collections.abc import Callable
from typing import Protocol, Self, final

from . import Bytes

_Fields = tuple[int, bytes | None, bytes | None, list[tuple[bytes, bytes | None]]]

class _Source(Protocol):
    @property
    def wire_topic(self) -> str: ...
    @property
    def queue_id(self) -> int: ...
    @property
    def store_host(self) -> bytes: ...
    @property
    def id_prefix(self) -> str: ...
    def encode(self, offset: int, fields: _Fields, /) -> bytes:
        """For a record that the kernel has no short way for: its time, key, value and headers."""

@final
class PullEncoder:
    def __new__(
        cls,
        *,
        reserved: frozenset[bytes],
        reserved_prefix: bytes,
        stored: frozenset[bytes],
        pack_born_host: Callable[[bytes], bytes | None],
        empty_body: bytes,
        max_body_bytes: int,
        max_headers: int,
        latest_ms: int,
    ) -> Self:
        """`reserved` are RocketMQ's property names, of which `stored` have `silt-rmq-` headers.

        `empty_body` is no bytes, compressed. `encode` is given `max_headers` and one more at most.
        """

    def encode(
        self,
        source: _Source,
        physical_base: int,
        period: int,
        batches: Bytes,
        offset: int,
        max_count: int,
        max_bytes: int,
    ) -> tuple[memoryview, int, int]:
        """The records of uncompressed batches from `offset` on, their count, and where to go on.

        The first always fits. It also stops once `source` has been given `max_headers` in all.
        Raises ValueError if the batches are not whole.
        """
