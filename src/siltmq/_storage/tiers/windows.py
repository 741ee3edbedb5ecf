"""For a pass over a whole object: serves its many small reads from a few large ones."""

from siltmq._storage.disk.interface import Readable, read_bytes

_WINDOW_BYTES = 8 << 20
# The batches and their index are read side by side.
_WINDOWS = 3


class Windowed:
    def __init__(self, file: Readable, size: int) -> None:
        self._file = file
        self._size = size
        self._windows: dict[int, bytearray] = {}

    def read_cached(self, buffer: memoryview, offset: int) -> bool:
        return False

    async def read_into(self, buffer: memoryview, offset: int) -> int:
        filled = 0
        while filled < len(buffer) and offset + filled < self._size:
            number, start = divmod(offset + filled, _WINDOW_BYTES)
            piece = memoryview(await self._window(number))[start : start + len(buffer) - filled]
            if not piece:
                break
            buffer[filled : filled + len(piece)] = piece
            filled += len(piece)
        return filled

    def drop_cache(self, offset: int, size: int) -> None:
        """The system caches nothing of it."""

    async def _window(self, number: int) -> bytearray:
        window = self._windows.pop(number, None)
        if window is None:
            start = number * _WINDOW_BYTES
            window = await read_bytes(self._file, start, min(_WINDOW_BYTES, self._size - start))
        self._windows[number] = window
        if len(self._windows) > _WINDOWS:
            del self._windows[next(iter(self._windows))]
        return window
