from typing import Any, Protocol, Self, final

class Routes(Protocol):
    def get(self, topic: str, /) -> Route | None: ...

@final
class Lens:
    """What a view shows: the messages of its source that pass its filter, if it has one."""

    def __new__(cls, source: Route, wanted: Any) -> Self: ...
    @property
    def source(self) -> Route: ...
    @property
    def filter(self) -> Any: ...

@final
class Route:
    """The shard and queue of each of a topic's partitions, and how it takes batches."""

    max_batch_bytes: int
    stamps_append_time: bool
    is_closed: bool
    """To clients' writes."""
    min_in_sync: int
    lens: Lens | None
    """Of a view, whose own queues stay empty."""
    profile: Any
    """The owner's. It must not lead back to the route, since no cycle is ever collected."""

    @property
    def name(self) -> str: ...
    @property
    def id(self) -> bytes: ...
    @property
    def first_queue(self) -> int: ...
    @property
    def shape(self) -> bytes:
        """Equal for routes whose extents are the same, counted from their first queues."""

    def __len__(self) -> int: ...
    def extend(self, first_queue: int, count: int, shards: list[int]) -> None:
        """Add partitions with consecutive queue ids, dealt over `shards` in turn."""

    def copy_as(self, name: str, topic_id: bytes, first_queue: int) -> Route:
        """A route like this one, with all of its queue ids moved to start at `first_queue`."""

    def place(self, partition: int) -> tuple[int, int] | None:
        """The partition's shard id and queue id."""

    def extents(self) -> list[tuple[int, int, list[int]]]:
        """What `extend` was given."""

FORBIDDEN: Route
"""Stands for a topic that is denied, whether it exists or not. It has no partitions."""
