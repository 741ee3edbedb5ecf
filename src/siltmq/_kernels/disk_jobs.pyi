def address_of(buffer: memoryview) -> int: ...
def serve(jobs: int, results: int) -> None:
    """Run the jobs from one pipe and write each to the other, until the first is closed.

    A job is the struct "qqPqq": a ticket, a descriptor, an address, an offset and a size. One with
    no address is a sync. It comes back with the bytes read, the nanoseconds of a sync, or minus
    the error, in place of its size.
    """
