"""The one interface through which nodes reach each other, so that tests can cut it."""

from collections.abc import Callable
from typing import Protocol

from siltmq._kernels import Bytes
from siltmq._records.file_slice import FileSlice


class Wire(Protocol):
    """Carries messages whole and in order, until it closes."""

    max_message_bytes: int
    """A longer one closes it."""
    received_bytes: int
    binding: bytes
    """What both ends of a TLS connection know, and of no other. Empty without TLS."""
    on_message: Callable[[memoryview], None]
    """The bytes are valid during the call."""
    on_drained: Callable[[], None]
    on_close: Callable[[], None]
    """Called once, and never from within a call to the wire."""

    @property
    def is_congested(self) -> bool: ...

    def send(self, head: bytes, body: Bytes | FileSlice = b"") -> None:
        """One message. Its bytes must not change afterwards."""

    def close(self) -> None: ...


class UnsafeError(Exception):
    """A node is there, and can't be talked to as safely as the settings demand."""


class Network(Protocol):
    async def connect(self, host: str, port: int, has_tls: bool = False) -> Wire:
        """To a node's Kafka port.

        Raises UnsafeError, OSError, and ConnectionRefusedError if nothing listens.
        """
