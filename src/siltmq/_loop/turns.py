"""Lets long work share the event loop."""

import asyncio


class Turns:
    """Gives other work a turn after every so many steps, which may not wait for anything else."""

    def __init__(self, steps_per_turn: int = 128, least_steps: int = 0) -> None:
        """`least_steps` is added to every call's."""
        self._steps_per_turn = steps_per_turn
        self._least_steps = least_steps
        self._steps = 0

    async def step(self, steps: int = 1) -> None:
        self._steps += self._least_steps + steps
        if self._steps >= self._steps_per_turn:
            self._steps = 0
            await asyncio.sleep(0)
