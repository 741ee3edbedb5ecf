"""Which topics a group's members read, under either protocol."""

from typing import NamedTuple

CONSUMER_PROTOCOL_TYPE = "consumer"


class Subscribed(NamedTuple):
    topics: set[int]
    """Those that exist, each by its first queue."""
    is_complete: bool
    """Otherwise the members may read any other topic too."""
