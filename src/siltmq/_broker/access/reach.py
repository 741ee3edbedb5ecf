"""The names on which a caller has one right, for work that is done away from its connection."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple, Self


class Reach(NamedTuple):
    """Plain, sorted data, so that nodes can pass it on and equal rights compare equal."""

    names: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ("",)
    denied_names: tuple[str, ...] = ()
    denied_prefixes: tuple[str, ...] = ()

    @classmethod
    def carried(cls, fields: Sequence[Any] | None) -> Self:
        """As another node has sent it. None is everything."""
        return cls(*map(tuple, fields or ()))

    @property
    def is_everything(self) -> bool:
        return self.prefixes[:1] == ("",) and not (self.denied_names or self.denied_prefixes)

    def covers(self, name: str) -> bool:
        """The name is the tenant's own."""
        if _is_among(name, self.denied_names) or name.startswith(self.denied_prefixes):
            return False
        return name.startswith(self.prefixes) or _is_among(name, self.names)


def _is_among(name: str, names: tuple[str, ...]) -> bool:
    index = bisect_left(names, name)
    return names[index : index + 1] == (name,)
