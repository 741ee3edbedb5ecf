from typing import Self, final

from siltmq._kernels import Bytes
from siltmq._kernels.commits import Commits
from siltmq._kernels.scoped_routes import ScopedRoutes

@final
class Request:
    """Keeps nothing of `body`. Raises MalformedError."""

    def __new__(cls, body: Bytes, version: int, max_elements: int) -> Self: ...
    @property
    def group_id(self) -> str: ...
    @property
    def generation(self) -> int: ...
    @property
    def member_id(self) -> str: ...
    @property
    def instance_id(self) -> str | None: ...
    @property
    def retention_ms(self) -> int: ...
    @property
    def commits(self) -> Commits: ...
    def qualify(self, routes: ScopedRoutes) -> None:
        """Give `commits` the qualified names. A topic that is denied is unknown to them."""

    def write_response(self) -> bytes: ...
