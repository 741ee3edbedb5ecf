"""Does many things that wait, a few at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")


async def run_bounded(
    work: Callable[[T], Awaitable[object]], items: Iterable[T], limit: int
) -> None:
    """Every item is tried, and then the first error is raised."""
    waiting = iter(items)
    errors: list[Exception] = []

    async def take_turns(first: T) -> None:
        for item in chain([first], waiting):
            try:
                await work(item)
            except Exception as error:
                errors.append(error)
            await asyncio.sleep(0)

    async with asyncio.TaskGroup() as workers:
        for first in islice(waiting, limit):
            workers.create_task(take_turns(first))
    if errors:
        raise errors[0]
