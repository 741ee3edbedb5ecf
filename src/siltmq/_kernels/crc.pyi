from . import Bytes

HARDWARE: bool
"""Whether `crc32c` uses the processor's instruction."""

def crc32c(data: Bytes, crc: int = 0) -> int:
    """The checksum of `data`, continuing from the checksum `crc` of what came before."""

def crc32c_by_table(data: Bytes, crc: int = 0) -> int:
    """The fallback for processors without the instruction."""
