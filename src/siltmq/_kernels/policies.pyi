from typing import Any, Self, final

@final
class Policies:
    """A policy is a `siltmq._storage.policy.Policy`. A queue in no range has the `unknown` one."""

    @property
    def changes(self) -> int:
        """Counts the ranges that were forgotten or given another policy."""

    @property
    def limits_sizes(self) -> bool:
        """Some policy so far has had a limit on a queue's bytes."""

    def __new__(cls, unknown: Any) -> Self: ...
    def assign(self, first_queue: int, count: int, topic: int, policy: Any) -> None:
        """Add a range, or replace the one that starts there. `topic` is the topic's first queue."""

    def alias(self, first_queue: int, source_queue: int) -> None:
        """The assigned range is a view's, of the queues that start at `source_queue`."""

    def forget(self, first_queue: int) -> None: ...
    def policy_of(self, queue: int) -> Any: ...
    def topic_of(self, queue: int) -> int:
        """Zero for a queue in no range."""
