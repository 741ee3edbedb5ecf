"""Groups whose members divide the partitions among themselves, and pull by offset.

The coordinator keeps their offsets, their members and their locks. Every call works on any node.
"""

from siltmq._broker.groups.attendance import Member, Subscription
from siltmq._broker.pulling.service import Pulling

__all__ = ["Member", "Pulling", "Subscription"]
