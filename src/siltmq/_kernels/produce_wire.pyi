from typing import Self, final

from . import Bytes
from .scoped_routes import ScopedRoutes
from .writes import Writes

@final
class Requests:
    """The Produce request with which `data` starts, size first, and those like it that follow."""

    @property
    def writes(self) -> Writes:
        """The batches of them all, which point into `data`."""

    @property
    def version(self) -> int: ...
    @property
    def transactional_id(self) -> str | None: ...
    @property
    def acks(self) -> int: ...
    @property
    def size(self) -> int:
        """How much of `data` they take."""

    def __new__(cls, data: Bytes, max_request_bytes: int) -> Self: ...
    def __len__(self) -> int: ...
    def qualify(self, routes: ScopedRoutes) -> None:
        """Give `writes` the qualified names, and refuse the batches of topics that are denied."""

    def write_responses(self, throttle_ms: int = 0) -> bytes:
        """The response to each, with its size and header."""
