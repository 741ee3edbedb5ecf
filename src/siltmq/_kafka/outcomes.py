"""Carries out the entries of an admin request, each of which succeeds or is refused alone."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from typing import TypeVar

from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

E = TypeVar("E")
P = TypeVar("P")
R = TypeVar("R")

# Entries that run together share an fsync. Between waves, other connections get their turn.
_WAVE_SIZE = 500


async def run_each(
    entries: Sequence[E],
    act: Callable[[E], Awaitable[R]],
    refused: Callable[[E, RefusedError], R],
) -> list[R]:
    """Return, in order, what `act` makes of each entry, or what `refused` makes of its refusal."""

    async def attempt(entry: E) -> R:
        try:
            return await act(entry)
        except RefusedError as error:
            return refused(entry, error)

    results: list[R] = []
    for start in range(0, len(entries), _WAVE_SIZE):
        results += await asyncio.gather(*map(attempt, entries[start : start + _WAVE_SIZE]))
    return results


async def run_distinct(
    entries: Sequence[E],
    act: Callable[[E], Awaitable[R]],
    refused: Callable[[E, RefusedError], R],
    *,
    subject: Callable[[E], Hashable],
) -> list[R]:
    """Like `run_each`, but entries about the same subject get one refusal between them."""

    async def act_unless_repeated(mention: tuple[E, bool]) -> R:
        if mention[1]:
            raise _repeated()
        return await act(mention[0])

    distinct = await _distinct(entries, subject)
    return await run_each(distinct, act_unless_repeated, lambda each, why: refused(each[0], why))


async def run_together(
    entries: Sequence[E],
    prepare: Callable[[E], P],
    act: Callable[[list[P]], Awaitable[list[R | RefusedError]]],
    *,
    subject: Callable[[E], Hashable],
) -> AsyncIterator[tuple[E, R | RefusedError]]:
    """Like `run_distinct`, for an `act` that takes at once all that `prepare` doesn't refuse."""
    turns, distinct = Turns(_WAVE_SIZE), await _distinct(entries, subject)
    prepared: list[P] = []
    refusals: dict[int, RefusedError] = {}
    for index, (entry, repeated) in enumerate(distinct):
        try:
            if repeated:
                raise _repeated()
            prepared.append(prepare(entry))
        except RefusedError as refusal:
            refusals[index] = refusal.with_traceback(None)
        await turns.step()
    outcomes = iter(await act(prepared))
    for index, (entry, _) in enumerate(distinct):
        yield entry, refusals.get(index) or next(outcomes)
        await turns.step()


async def run_as_one(
    entries: Sequence[E], prepare: Callable[[E], P], act: Callable[[list[P]], Awaitable[list[R]]]
) -> list[R | RefusedError]:
    """Each entry's outcome. `act` takes all that `prepare` doesn't refuse, and may refuse them."""

    async def act_or_refuse(prepared: list[P]) -> list[R | RefusedError]:
        try:
            return list(await act(prepared))
        except RefusedError as refusal:
            return [refusal] * len(prepared)

    outcomes = run_together(entries, prepare, act_or_refuse, subject=id)
    return [outcome async for _, outcome in outcomes]


async def _distinct(entries: Sequence[E], subject: Callable[[E], Hashable]) -> list[tuple[E, bool]]:
    """One entry for each subject, and whether there were more."""
    found: dict[Hashable, tuple[E, bool]] = {}
    turns = Turns(_WAVE_SIZE)
    for entry in entries:
        key = subject(entry)
        found[key] = entry, key in found
        await turns.step()
    return list(found.values())


def _repeated() -> RefusedError:
    return RefusedError(ErrorCode.INVALID_REQUEST, "named more than once in this request")
