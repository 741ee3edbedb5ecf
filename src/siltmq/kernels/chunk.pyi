from typing import Self, final

@final
class Chunk:
    def __new__(cls, size: int) -> Self: ...
    @property
    def size(self) -> int: ...
    @property
    def views(self) -> int:
        """How many results of `view` are still alive, themselves or in a slice."""

    def view(self) -> memoryview: ...
