from typing import Any, Self, final

from . import Bytes
from .plan import Plan
from .reads import Reads

@final
class Request:
    @property
    def max_wait_ms(self) -> int: ...
    @property
    def min_bytes(self) -> int: ...
    @property
    def max_bytes(self) -> int: ...
    @property
    def session_id(self) -> int: ...
    @property
    def session_epoch(self) -> int: ...
    @property
    def has_topic_ids(self) -> bool: ...
    def __new__(cls, body: Bytes, version: int) -> Self: ...
    def apply_to(self, reads: Reads) -> None:
        """Read the rest of the request: the partitions to add, move and forget."""

def write_refusal(version: int, error: int) -> bytes: ...
def write_response(plan: Plan, version: int, session_id: int, throttle_ms: int = 0) -> list[Any]:
    """The reply's pieces: bytes, views of the plan's buffers, and the plan's slices."""
