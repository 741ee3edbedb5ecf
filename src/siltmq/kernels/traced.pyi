from collections.abc import Container

from .commits import Commits
from .plan import Plan
from .writes import Writes

def stored_ranges(writes: Writes, names: Container[str]) -> list[tuple[int, int, int, bool]]:
    """Of consecutive accepted batches: queue, first and end offset, and that they are no retry."""

def sent_ranges(plan: Plan, names: Container[str]) -> list[tuple[str, int, int, int, int]]:
    """The topic, partition, queue, first and end offset of what each answer gives."""

def committed_offsets(commits: Commits, names: Container[str]) -> dict[int, int]:
    """The accepted ones, by queue."""
