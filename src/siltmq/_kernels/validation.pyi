from collections.abc import Callable

from . import Bytes
from .writes import Writes

def validate(
    writes: Writes,
    inflate: Callable[[int, memoryview], Bytes],
    deflate: Callable[[int, memoryview], Bytes] | None = None,
) -> None:
    """Check every batch and record. Each function takes a codec and a batch's records.

    A RefusedError from them refuses that batch. Any other exception passes through, and the
    next call goes on from the same batch.
    """
