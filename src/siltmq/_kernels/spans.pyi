from collections.abc import Container

from . import Bytes
from .memtable import MemTable
from .policies import Policies

SPAN_BYTES: int

def verify_span(entry: Bytes, data: Bytes) -> bool: ...
def lie_within(entries: Bytes, start: int, end: int) -> bool:
    """Whether each span or share has some offsets, and its bytes between these positions."""

def index_frame(
    table: MemTable, payload: Bytes, count: int, position: int, time_ms: int, policies: Policies
) -> None:
    """Add the spans of a payload that lies at `position`, and arrived at `time_ms`."""

def join_frames(entries: Bytes, policies: Policies) -> bytes:
    """Join sorted spans that have only a frame's header between them."""

def keep_files(entries: Bytes, numbers: Container[int]) -> bytes:
    """The spans or shares that point into one of these files."""
