"""What a reader asks of the shards that its plan names: where the bytes of a position come from."""

from collections.abc import Sequence

from siltmq._kernels.pages import PAGE_BYTES
from siltmq._storage.cache.cached_file import CachedFile
from siltmq._storage.positions import is_settled, offset_of, position_in, segment_of
from siltmq._storage.shard import Shard

# Copying this much costs less than another system call.
MAX_GAP_BYTES = 8 << 10

Shards = Sequence[Shard | None]


def cached_file(shard: Shard, position: int, size: int) -> CachedFile | None:
    """None if these bytes reach into the hot window, or into the page in which it starts."""
    number = segment_of(position)
    if is_settled(number):
        return shard.files.cached(number)
    kept_from = shard.log.hot.kept_from
    final_bytes = min(kept_from - kept_from % PAGE_BYTES, position_in(number + 1)) - position
    if final_bytes < size:
        return None
    file = shard.files.cached(number)
    file.size = offset_of(position) + final_bytes
    return file


def require_shard(shards: Shards, shard_id: int) -> Shard:
    shard = shards[shard_id]
    assert shard is not None, "a plan leaves out the shards that are offline"
    return shard
