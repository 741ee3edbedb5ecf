"""Lays out the picture of a node's storage: a tile for each shard, and in it one for each file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from siltmq._broker.inventory.values import FileRow, ShardRow
from siltmq._charts.treemap import Box, tile

ASPECT = 3.0
"""Of the picture in a wide window."""


class Patch(NamedTuple):
    box: Box
    part: str
    """A key of what `parts_of` gives."""
    size_bytes: int
    file: FileRow | None
    """None for the rest of that part, whose files are not drawn one by one."""


class Plot(NamedTuple):
    box: Box
    size_bytes: int
    shard: ShardRow | None
    """None for all other shards together."""
    patches: list[Patch]


def parts_of(by_kind: Mapping[str, int], by_tier: Mapping[str, int]) -> dict[str, int]:
    """Bytes by where they are in their life. Only settled files leave the hot tier."""
    moved = {tier: by_tier[tier] for tier in ("warm", "cold")}
    return {**by_kind, "settled": by_kind["settled"] - sum(moved.values()), **moved}


def lay_out(
    shards: Sequence[ShardRow], files: Mapping[int, Sequence[FileRow]], total_bytes: int
) -> list[Plot]:
    """`files` has some of each shard's, by its id. `total_bytes` counts other shards too."""
    sized: list[tuple[int, ShardRow | None]] = [(each.size_bytes, each) for each in shards]
    sized.append((total_bytes - sum(each.size_bytes for each in shards), None))
    sized = [each for each in sized if each[0] > 0]
    plots = []
    for box, (size_bytes, shard) in zip(tile([n for n, _ in sized], ASPECT), sized, strict=True):
        aspect = ASPECT * box.width / box.height
        patches = _patches(shard, files.get(shard.id, ()), aspect) if shard else []
        plots.append(Plot(box, size_bytes, shard, patches))
    return plots


def _patches(shard: ShardRow, files: Sequence[FileRow], aspect: float) -> list[Patch]:
    rest = Counter(parts_of(shard.bytes_by_kind, shard.bytes_by_tier))
    order = list(rest)
    pieces: list[tuple[str, int, FileRow | None]] = []
    for file in files:
        part = file.kind if file.tier == "hot" else file.tier
        pieces.append((part, file.size_bytes, file))
        rest[part] -= file.size_bytes
    if len(files) < shard.files:
        pieces += [(part, size_bytes, None) for part, size_bytes in rest.items()]
    pieces = [piece for piece in pieces if piece[1] > 0]
    pieces.sort(key=lambda piece: (order.index(piece[0]), -piece[1]))
    boxes = tile([size_bytes for _, size_bytes, _ in pieces], aspect)
    return [Patch(box, *piece) for box, piece in zip(boxes, pieces, strict=True)]
