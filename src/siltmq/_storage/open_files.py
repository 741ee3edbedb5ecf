"""Bounds the descriptors of all shards together."""

import asyncio
from collections import OrderedDict
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps the most recently used of things that can be opened again, by owner and number."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._items: OrderedDict[tuple[object, int], T] = OrderedDict()

    def get(self, owner: object, number: int) -> T | None:
        item = self._items.get((owner, number))
        if item is not None:
            self._items.move_to_end((owner, number))
        return item

    def put(self, owner: object, number: int, item: T) -> T:
        self._items[owner, number] = item
        if len(self._items) > self._limit:
            self._items.popitem(last=False)
        return item

    def forget(self, owner: object, number: int) -> None:
        self._items.pop((owner, number), None)


class Writer(Protocol):
    def request_sync(self) -> None: ...

    def resume(self) -> None: ...


class WriteSlots:
    """A log keeps its file open from a write to its sync, and only so many may do that at once."""

    def __init__(self, limit: int) -> None:
        self.waiting: dict[Writer, None] = {}
        self._limit = limit
        self._holders: dict[Writer, None] = {}

    def take(self, writer: Writer) -> bool:
        """If there is none, the writer is resumed once it has one."""
        if writer in self._holders or len(self._holders) < self._limit:
            self._holders[writer] = None
            return True
        if not self.waiting:
            for holder in list(self._holders):
                holder.request_sync()
        self.waiting[writer] = None
        return False

    def give_back(self, writer: Writer) -> None:
        self.waiting.pop(writer, None)
        self._holders.pop(writer, None)
        if self.waiting and len(self._holders) < self._limit:
            successor = next(iter(self.waiting))
            self._holders[successor] = self.waiting.pop(successor)
            asyncio.get_running_loop().call_soon(successor.resume)
