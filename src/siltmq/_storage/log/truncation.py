"""Cuts off the end of a closed shard's log, where it has diverged from its leader's."""

from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.positions import offset_of, segment_of


async def truncate(files: ShardFiles, position: int) -> None:
    """From the back, so that a crash leaves a prefix of the old log. Opening it mends indexes."""
    assert position >= files.manifest.snapshot, "a snapshot covers only what is committed"
    for number in reversed(files.manifest.segments):
        if number >= segment_of(position):
            segment = files.segment(number)
            segment.truncate(offset_of(position) if number == segment_of(position) else 0)
            await segment.sync()
