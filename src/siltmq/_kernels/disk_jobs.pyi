from array import array

def address_of(buffer: memoryview | array[int]) -> int: ...
def serve(jobs: int, results: int) -> None:
    """Run the jobs from one pipe and write each to the other, until the first is closed.

    A job is the struct "qqPPq": a ticket, a descriptor, the address to fill, that of its ranges,
    and their count. A range is "qq": an offset and a size. A job with no address is a sync. In
    place of its count, it comes back with the bytes read, a sync's nanoseconds, or minus the error.
    """
