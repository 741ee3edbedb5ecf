"""Where a follower's log parts from its leader's.

An epoch has one leader and begins with a frame. So two logs in which the same epoch begins at the
same position are identical up to the earlier of that epoch's two ends.
"""

from collections.abc import Sequence

Epochs = Sequence[tuple[int, int]]


def common_end(ours: Epochs, our_end: int, theirs: Epochs, their_end: int) -> int:
    """Each list is some last epochs, with their first positions. Zero if none is shared."""
    our_ends, their_ends = _ends(ours, our_end), _ends(theirs, their_end)
    shared = [epoch for epoch in their_ends if epoch in our_ends]
    return min(our_ends[shared[-1]], their_ends[shared[-1]]) if shared else 0


def _ends(epochs: Epochs, end: int) -> dict[tuple[int, int], int]:
    starts = [start for _, start in epochs]
    return dict(zip(epochs, [*starts[1:], end], strict=False))
