from collections import Counter
from collections.abc import Callable
from typing import Self, final

from .ledger import Ledger
from .policies import Policies
from .writes import Writes

@final
class Stock:
    """Sums over the queues that belong to a topic, by the `tenant` of their policies."""

    def __new__(cls, policies: Policies) -> Self: ...
    def add(self, ledger: Ledger, first: int, count: int) -> None:
        """The bytes of some of a ledger's rows."""

    def add_producers(self, ledger: Ledger, first: int, count: int) -> None:
        """One for each of some of its producers' states."""

    def by_tenant(self) -> dict[str, int]: ...

def ration(
    writes: Writes, policies: Policies, room_of: Callable[[str], tuple[int, int]], error: int
) -> list[tuple[str, bool]]:
    """Refuse the validated batches that find their tenant with no room for bytes, or for parcels.

    Returns the tenant of each, and whether it was for parcels.
    """

def may_crowd(writes: Writes, ledger: Ledger) -> bool:
    """With these, the ledger's table of producers could be over half full."""

def ration_producers(
    writes: Writes,
    policies: Policies,
    ledger: Ledger,
    shard: int,
    held: Counter[str],
    held_per_free: int,
    error: int,
) -> None:
    """Refuse a new producer if its tenant holds that many times what is free, or else count it."""

def admitted(writes: Writes, policies: Policies) -> list[tuple[str, int, int, int]]:
    """What the shards have taken: a tenant, and its records, bytes and parcels."""
