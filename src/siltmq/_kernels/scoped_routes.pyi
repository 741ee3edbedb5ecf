from collections.abc import Callable
from typing import Protocol, Self, final

from .route import Route
from .route_table import RouteTable

class Rules(Protocol):
    @property
    def generation(self) -> int: ...

@final
class ScopedRoutes:
    """It takes the client's names, and gives `FORBIDDEN` for a topic that is denied."""

    def __new__(
        cls,
        table: RouteTable,
        prefix: str,
        rules: Rules,
        allows_all: Callable[[], bool],
        judge: Callable[[str], str | None],
        max_remembered: int,
    ) -> Self:
        """`judge` qualifies a name unless it is denied. A yes stands until the rules change.

        With `allows_all`, it is asked only about names that begin with `@` or `_`.
        """

    def qualified(self, name: str) -> str | None:
        """None if it is denied. The topic need not exist."""

    def get(self, name: str, /) -> Route | None: ...
    def with_id(self, topic_id: bytes) -> Route | None:
        """None for another tenant's."""
