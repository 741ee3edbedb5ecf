"""Collects the encoded elements of an array that may be too long to build or copy in one turn."""

from siltmq._kafka.codec import Encoded

_PIECE_BYTES = 64 << 10


class LongArray:
    def __init__(self) -> None:
        self._length = 0
        self._pieces: list[bytes] = []
        self._open = bytearray()

    def add(self, head: bytes, tail: bytes = b"") -> bool:
        """Add one element. True if that filled a piece, which is the time to give others a turn.

        A long `tail` is not copied, so elements may share it.
        """
        self._length += 1
        self._open += head
        if len(tail) >= _PIECE_BYTES // 4:
            self._close_piece()
            self._pieces.append(tail)
            return True
        self._open += tail
        if len(self._open) < _PIECE_BYTES:
            return False
        self._close_piece()
        return True

    def finish(self) -> Encoded:
        self._close_piece()
        return Encoded(self._length, self._pieces)

    def _close_piece(self) -> None:
        if self._open:
            self._pieces.append(bytes(self._open))
            self._open.clear()
