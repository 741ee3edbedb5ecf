from collections.abc import Callable
from typing import Self, final

from .ledger import Ledger
from .policies import Policies
from .writes import Writes

@final
class Stock:
    """Bytes of the queues that belong to a topic, by the `tenant` of their policies."""

    def __new__(cls, policies: Policies) -> Self: ...
    def add(self, ledger: Ledger, first: int, count: int) -> None:
        """Some of a ledger's rows."""

    def by_tenant(self) -> dict[str, int]: ...

def ration(
    writes: Writes, policies: Policies, room_of: Callable[[str], tuple[int, int]], error: int
) -> list[tuple[str, bool]]:
    """Refuse the validated batches that find their tenant with no room for bytes, or for parcels.

    Returns the tenant of each, and whether it was for parcels.
    """

def admitted(writes: Writes, policies: Policies) -> list[tuple[str, int, int, int]]:
    """What the shards have taken: a tenant, and its records, bytes and parcels."""
