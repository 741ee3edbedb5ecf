"""What the users of the table of offsets share.

An offset is keyed by queue id, which is never reused, so a recreated topic inherits none.
"""

from typing import NamedTuple

TopicPartition = tuple[str, int]

DEFAULT_RETENTION = -1
STEP_ROWS = 4096
"""How many offsets background work looks at in one turn of the loop."""


class Position(NamedTuple):
    """Where a group will go on reading a queue."""

    offset: int
    leader_epoch: int = -1
    metadata: str = ""


NO_POSITION = Position(-1)
