from . import Bytes

def find_record(
    header: Bytes, records: Bytes, from_offset: int, from_timestamp: int, newest: bool
) -> tuple[int, int] | None:
    """The offset and time of the first record, or of the newest, that reaches both bounds.

    `records` is the inflated body of the batch that starts with `header`.
    """
