"""Decides whose session makes way when a table that all tenants share is full."""

from collections import Counter


class FairShares:
    """How much of one limit each tenant holds. Any may take it all, until another wants some."""

    def __init__(self) -> None:
        self.total = 0
        self._held: Counter[str] = Counter()

    def add(self, tenant: str, amount: int) -> None:
        self.total += amount
        self._held[tenant] += amount
        if not self._held[tenant]:
            del self._held[tenant]

    def hog(self, tenant: str, wanted: int = 0) -> str | None:
        """The tenant that holds most, if that is more than this one would with `wanted` more."""
        largest = max(self._held, key=self._held.__getitem__, default=tenant)
        return largest if self._held[largest] > self._held[tenant] + wanted else None
