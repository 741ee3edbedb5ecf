"""Gathers a long array of a response element by element, so that it can take many turns."""

from siltmq._kafka.codec import Encoded

_PIECE_BYTES = 64 << 10


class Pieces:
    """Small elements are joined, and large ones passed on without a copy."""

    def __init__(self) -> None:
        self._count = 0
        self._pieces: list[bytes] = []
        self._last = bytearray()

    def add(self, *parts_of_element: bytes) -> None:
        self._count += 1
        for part in parts_of_element:
            if len(self._last) + len(part) < _PIECE_BYTES:
                self._last += part
            else:
                self._pieces += bytes(self._last), part
                self._last.clear()

    def encoded(self) -> Encoded:
        return Encoded(self._count, [*self._pieces, bytes(self._last)])
