from typing import Self, final

from siltmq._kernels.commits import Commits
from siltmq._kernels.offsets import OffsetTable
from siltmq._kernels.policies import Policies

@final
class ConsumedSurvey:
    """Call `want`, `count`, `add_subscriber` and `report` in that order, each as often as needed.

    A topic is given by its first queue. The offsets may change between calls, provided that
    `add_commits` is told of each commit before it is applied.
    """

    def __new__(cls, offsets: OffsetTable, policies: Policies, step_rows: int) -> Self: ...
    def want(self, topic: int) -> None: ...
    def add_commits(self, group_id: str, commits: Commits) -> None:
        """They can only lower the result. A group's first offset for a queue holds its topic."""

    def count(self) -> bool:
        """One step over the offsets. Returns whether there is more to do."""

    def add_subscriber(self, group_id: str, first_queue: int) -> None:
        """Hold the topic, unless the group has an offset in it."""

    def report(self) -> bytes | None:
        """The next rows of (queue u64, offset i64) in queue order, or None after the last."""
