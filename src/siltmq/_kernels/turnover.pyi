from typing import Any, Self, final

from .ledger import Ledger
from .policies import Policies

@final
class Turnover:
    """Sums over the queues that have a policy, and have ever had a message."""

    def __new__(cls, policies: Policies) -> Self: ...
    def add(self, ledger: Ledger, first: int, count: int) -> None:
        """Some of a ledger's rows."""

    def by_policy(self) -> list[tuple[Any, int, int, int, int]]:
        """Each policy with its queues, their bytes, the offsets that are kept, and all so far."""
