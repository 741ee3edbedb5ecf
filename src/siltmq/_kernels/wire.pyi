from . import Bytes

MAX_ELEMENTS: int
"""The most topics and partitions, together, in one Produce or Fetch request."""

def read_client_id(request: Bytes, flexible: bool) -> tuple[str, int]:
    """The client id in a request's header, and where the body starts."""
