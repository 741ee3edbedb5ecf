from collections.abc import Sequence
from typing import Self, final

from . import Bytes

PAGE_BYTES: int

@final
class Pages:
    """A file is any number that is never reused. It holds either data or index blocks.

    A page is proven once it is used again `proving_ms` after its first use. There are four ranks:
    data, index, proven data and proven index. Room is made in the first that would have more than
    its part of `shares`: by order of arrival, or by last use if it is a proven one.
    """

    def __new__(cls, limit_bytes: int, shares: Sequence[float], proving_ms: int) -> Self: ...
    @property
    def data_bytes(self) -> int: ...
    @property
    def index_bytes(self) -> int: ...
    @property
    def marks_met(self) -> int:
        """Counts the marked pages that were used."""

    @property
    def marks_lost(self) -> int:
        """Counts the marked pages that had to make room before they were used."""

    def held_by(self, owner: int) -> int: ...
    def held_by_tenant(self, tenant: int) -> int: ...
    def owners(self) -> list[int]: ...
    def put(
        self,
        file: int,
        offset: int,
        data: Bytes,
        owner: int,
        limit_bytes: int,
        tenant: int = 0,
        tenant_bytes: int = ...,
    ) -> None:
        """Keep data from the start of a page on.

        At its limit the owner's oldest pages go, and at the tenant's those of all its owners.
        """

    def copy(self, file: int, offset: int, buffer: memoryview, now_ms: int) -> int:
        """Fill the buffer up to the first byte that is missing. Returns how much that is."""

    def held_until(self, file: int, offset: int, end: int) -> int:
        """The first missing byte of this range, or its end."""

    def missing_until(self, file: int, offset: int, end: int) -> int:
        """The first byte of this range that lies in a full page, or its end."""

    def mark(self, file: int, offset: int) -> None: ...
    def put_block(self, file: int, number: int, data: Bytes, now_ms: int) -> bool:
        """Keep an index block, with owner and tenant zero. False if it doesn't fit in a page."""

    def block(self, file: int, number: int, now_ms: int) -> bytes | None: ...
    def shrink(self, owner: int, limit_bytes: int) -> None: ...
    def shrink_tenant(self, tenant: int, limit_bytes: int) -> None: ...
    def drop(self, file: int, offset: int, end: int) -> None:
        """Remove every page that this range touches."""

    def forget(self, file: int) -> None: ...
