from collections.abc import Container

from .commits import Commits
from .plan import Plan
from .route import Route
from .writes import Writes

def stored_ranges(writes: Writes, names: Container[str]) -> list[tuple[int, int, int, bool]]:
    """Of consecutive accepted batches: queue, first and end offset, and that they are no retry."""

def sent_ranges(plan: Plan, names: Container[str]) -> list[tuple[Route, int, int, int, int]]:
    """Of each answer: the topic or view that was asked for, partition, queue, first and end offset.

    `names` and the queue are those of a view's source.
    """

def committed_offsets(commits: Commits, names: Container[str]) -> dict[int, int]:
    """The accepted ones, by queue."""
