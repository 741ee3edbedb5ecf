from typing import final

@final
class Capture:
    """A table's rows as of one moment, however it changes while they are read."""

    @property
    def size(self) -> int:
        """The bytes of all the rows."""

    def read(self, limit: int) -> bytes:
        """About `limit` more rows, in no order; none at the end."""
