from typing import Self, final

from .plan import Plan

@final
class Verification:
    """Of a plan whose parts all have a place. Nothing comes out of that before `finish`."""

    def __new__(cls, plan: Plan) -> Self: ...
    @property
    def left_bytes(self) -> int: ...
    def advance(self, max_bytes: int) -> None:
        """Do about this much of what `finish` has to do."""

    def finish(self) -> list[tuple[int, int, int, int | None]]:
        """Returns the shard, queue, offset and position of any damage."""
