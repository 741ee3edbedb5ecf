from . import Bytes

def read_fields(data: Bytes) -> dict[str, str]:
    """The last of each name counts. Raises ValueError unless all are whole and in UTF-8."""

def write_fields(fields: dict[str, str]) -> bytes:
    """Half of a character in a value becomes a question mark."""
