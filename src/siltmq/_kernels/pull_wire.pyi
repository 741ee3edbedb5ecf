from . import Bytes

def read_pull(
    data: Bytes, start: int, max_header_bytes: int
) -> tuple[int, bytes, tuple[bytes, bytes] | None, int, bool, tuple[int, int, int]] | None:
    """None unless a whole pull, as clients write them, is at `start`.

    Gives where it ends; its terms; what it signs, and the signature; its opaque; whether it is
    binary; and its `queueId`, `queueOffset` and `commitOffset`. Two pulls have equal terms only
    if their codes and all their other fields are equal.
    """

def found_head(
    opaque: int,
    is_binary: bool,
    version: int,
    next_offset: int,
    start_offset: int,
    end_offset: int,
    body_bytes: int,
) -> bytes:
    """The response to a pull that has found messages, up to its body."""
