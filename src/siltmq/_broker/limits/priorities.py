"""`core.priorities`: gives each caller its tenant's share, and keeps the weights current."""

from collections.abc import Coroutine
from typing import Any, TypeVar

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.service import Access
from siltmq._priority.share import Share
from siltmq._storage.options import Environment

T = TypeVar("T")


class Priorities:
    def __init__(self, environment: Environment, access: Access) -> None:
        self.scheduler = environment.scheduler
        self._disk = environment.disk
        self._tenants = access.tenants
        self._apply()
        access.on_change(self._apply)

    def share_of(self, caller: Caller) -> Share | None:
        """None on a broker with one tenant. Those who must yet log in have one between them."""
        scheduler = self.scheduler
        if not scheduler.is_shared:
            return None
        return scheduler.share_of(caller.tenant) if caller.is_valid else scheduler.strangers

    def run(self, caller: Caller, work: Coroutine[Any, Any, T]) -> Coroutine[Any, Any, T]:
        return self.scheduler.run(self.share_of(caller), work)

    def _apply(self) -> None:
        tenants, was_shared = self._tenants.by_name, self.scheduler.is_shared
        self.scheduler.set_priorities({name: each.priority for name, each in tenants.items()})
        if self.scheduler.is_shared and not was_shared:
            self._disk.make_prompt()
