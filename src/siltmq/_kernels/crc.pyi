from . import Bytes

METHOD_COUNT: int
"""How many this processor has of: tables, the CRC instruction, and carry-less multiplication."""

def crc32c(data: Bytes, crc: int = 0) -> int:
    """The checksum of `data`, continuing from the checksum `crc` of what came before."""

def crc32c_by(method: int, data: Bytes, crc: int = 0) -> int:
    """`crc32c` takes the last method. This lets a test reach those of other processors."""
