from .writes import Writes

def note_refusals(
    writes: Writes, awaited: dict[object, tuple[int, int, int]], errors: frozenset[int]
) -> bool:
    """Note the lowest sequence that got one of these errors, by producer and partition.

    A batch that is out of order, and directly follows the last one noted, gets its error.
    """

def mark_overtakers(writes: Writes, awaited: dict[object, tuple[int, int, int]]) -> None:
    """A shard that doesn't know a producer refuses its batches past the noted sequence."""
