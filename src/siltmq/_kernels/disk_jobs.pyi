from array import array
from enum import IntEnum

class Kind(IntEnum):
    SYNC = 0
    READ = 1
    READ_UNCACHED = 2

def address_of(buffer: memoryview | array[int]) -> int: ...
def reserve(descriptor: int, offset: int, size: int) -> None:
    """Give a range of a file its blocks, if the system can, and leave the file's size alone."""

def serve(jobs: int, results: int) -> None:
    """Run the jobs from one pipe and write each to the other, until the first is closed.

    A job is the struct "qqqPPq": a ticket, a kind, a descriptor, the address to fill, that of its
    ranges, and their count. A range is "qq": an offset and a size. In place of its count, a job
    comes back with the bytes read, a sync's nanoseconds, or minus the error.
    """
