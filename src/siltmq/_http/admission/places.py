"""Places that tenants share. One may use them all, but only until another wants some."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Places(Generic[T]):
    def __init__(self, count: int, displace: Callable[[T], None]) -> None:
        self._count = count
        self._displace = displace
        self._tenants: dict[T, str] = {}
        self._holders: dict[str, dict[T, None]] = {}

    def __iter__(self) -> Iterator[T]:
        return iter(list(self._tenants))

    def take(self, tenant: str, holder: T) -> bool:
        """If all are taken, the oldest of the tenant with the most, should that be fairer."""
        if len(self._tenants) >= self._count:
            most = max(self._holders.values(), key=len, default={})
            if len(most) <= len(self._holders.get(tenant, ())) + 1:
                return False
            self.leave(oldest := next(iter(most)))
            self._displace(oldest)
        self._tenants[holder] = tenant
        self._holders.setdefault(tenant, {})[holder] = None
        return True

    def leave(self, holder: T) -> None:
        if (tenant := self._tenants.pop(holder, None)) is not None:
            del self._holders[tenant][holder]
            if not self._holders[tenant]:
                del self._holders[tenant]
