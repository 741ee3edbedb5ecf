from typing import final

from .route import Route

@final
class RouteTable:
    """Routes with distinct names, ids and queues. One must not be extended once it is added."""

    @property
    def partition_count(self) -> int: ...
    @property
    def name_bytes(self) -> int: ...
    def __len__(self) -> int: ...
    def get(self, name: str, /) -> Route | None: ...
    def with_id(self, topic_id: bytes) -> Route | None: ...
    def locate(self, queue: int) -> tuple[Route, int] | None:
        """The route that has this queue, and as which partition."""

    def starting_at(self, name: str, limit: int) -> list[Route]:
        """In the order of their names."""

    def ranges_from(self, queue: int, limit: int) -> list[tuple[int, int, Route]]:
        """The first queue and the size of each extent, in order, from that which has `queue`."""

    def add(self, route: Route) -> None:
        """Raises ValueError if its name, its id or one of its queues is taken."""

    def pop(self, name: str) -> Route | None: ...
