"""Where lately deleted topics lay, so that one of the same name can take their shards.

A partition's leader epoch is its shard's. librdkafka keeps the epoch when a topic is made again,
ignores all metadata with a lower one, and so would never find the new partition's leader.
"""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import chain, cycle, islice

from siltmq._broker.topics.topic import Extent, Growth

_MAX_TOPICS = 10_000
_MAX_SHARD_IDS = 500_000


class Predecessors:
    """Only in memory, on every node."""

    def __init__(self) -> None:
        self._extents: OrderedDict[str, Sequence[Extent]] = OrderedDict()
        self._shard_id_count = 0

    def note(self, name: str, extents: Sequence[Extent]) -> None:
        self._shard_id_count += _count_ids(extents) - _count_ids(self._extents.pop(name, ()))
        self._extents[name] = extents
        while len(self._extents) > _MAX_TOPICS or self._shard_id_count > _MAX_SHARD_IDS:
            self._shard_id_count -= _count_ids(self._extents.popitem(last=False)[1])

    def deal(self, growth: Growth, offered: list[int]) -> list[int]:
        """The shards of the new extent: each partition's former one, if that is on offer."""
        count, allowed = growth.total - growth.present, set(offered)
        if (extents := self._extents.get(growth.name)) is None:
            return offered[:count]
        everywhere = chain.from_iterable(islice(cycle(each.shards), each.size) for each in extents)
        former = list(islice(everywhere, growth.present, growth.total))
        turns = list(dict.fromkeys([*(each for each in former if each in allowed), *offered]))
        dealt = list(islice(cycle(turns), count))
        kept = [old if old in allowed else new for old, new in zip(former, dealt, strict=False)]
        # Only a layout that is no round of turns has to be spelled out for each partition.
        return turns[:count] if kept == dealt[: len(kept)] else kept + dealt[len(kept) :]


def _count_ids(extents: Sequence[Extent]) -> int:
    return sum(len(extent.shards) for extent in extents)
