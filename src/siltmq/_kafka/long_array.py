"""Collects the encoded elements of an array that may be too long to build or copy in one turn."""

from siltmq._kafka.codec import Encoded

_PIECE_BYTES = 64 << 10
_UNCOPIED_BYTES = 16 << 10


class LongArray:
    def __init__(self) -> None:
        self._length = 0
        self._pieces: list[bytes] = []
        self._open = bytearray()

    def add(self, *parts: bytes) -> bool:
        """Add one element. True if that filled a piece, which is the time to give others a turn.

        A long part is not copied, so elements may share it.
        """
        self._length += 1
        is_filled = False
        for part in parts:
            if len(part) < _UNCOPIED_BYTES:
                self._open += part
            else:
                self._close_piece()
                self._pieces.append(part)
                is_filled = True
        if len(self._open) < _PIECE_BYTES:
            return is_filled
        self._close_piece()
        return True

    def finish(self) -> Encoded:
        self._close_piece()
        return Encoded(self._length, self._pieces)

    def _close_piece(self) -> None:
        if self._open:
            self._pieces.append(bytes(self._open))
            self._open.clear()
