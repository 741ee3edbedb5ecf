from .writes import Writes

def half_groups(writes: Writes) -> dict[bytes, set[int]]:
    """By producer group, the indexes of the valid batches that have a half message of it."""
