"""How many partitions lie in each shard, known without a walk over the topics."""

from collections import Counter
from collections.abc import Iterable

from siltmq._kernels.route import Route

_MAX_PENDING_SHAPES = 256


class PartitionTally:
    """Most topics are laid out like many others, so changes wait in one entry for each shape."""

    def __init__(self) -> None:
        self._by_shard: Counter[int] = Counter()
        self._pending: dict[bytes, tuple[Route, int]] = {}

    def note(self, route: Route, change: int) -> None:
        """With 1 for a topic that has come, and -1 for one that has gone."""
        shape = route.shape
        waiting = self._pending.get(shape)
        self._pending[shape] = route, waiting[1] + change if waiting else change
        if len(self._pending) > _MAX_PENDING_SHAPES:
            self._fold()

    def count_in(self, shard_ids: Iterable[int]) -> int:
        self._fold()
        return sum(self._by_shard[shard_id] for shard_id in shard_ids)

    def _fold(self) -> None:
        for route, topics in self._pending.values():
            for _, size, shard_ids in route.extents():
                rounds, rest = divmod(size, len(shard_ids))
                for turn, shard_id in enumerate(shard_ids):
                    self._by_shard[shard_id] += topics * (rounds + (turn < rest))
                    if not self._by_shard[shard_id]:
                        del self._by_shard[shard_id]
        self._pending.clear()
