"""How a setting is declared: once, as a dataclass field."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from siltmq._config.kinds import Kind, Secret

T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    key: str
    default: Any
    kind: Kind
    doc: str
    aliases: Mapping[str, Kind] = field(default_factory=dict)
    """Other keys for the same value. Given together, the key wins, then the earliest alias."""
    inherits: str | None = None
    """For a topic setting, the broker setting that applies unless the topic has its own."""

    @property
    def attribute(self) -> str:
        return self.key.replace(".", "_")


def setting(default: T, kind: Kind, doc: str, aliases: Mapping[str, Kind] | None = None) -> T:
    """A field whose key is its name with dots for underscores."""
    metadata = {"kind": kind, "doc": doc, "aliases": aliases or {}}
    return field(default=default, metadata=metadata, repr=not isinstance(kind, Secret))


def inherited(parent: Setting, doc: str, kind: Kind | None = None) -> Any:
    """A topic's field that falls back on a broker setting."""
    metadata = {"kind": kind or parent.kind, "doc": doc, "inherits": parent.key}
    return field(default=parent.default, metadata=metadata)


def declared_in(cls: type) -> dict[str, Setting]:
    settings = (
        Setting(each.name.replace("_", "."), each.default, **each.metadata)
        for each in dataclasses.fields(cls)
        if each.metadata
    )
    return {each.key: each for each in settings}


def suggestion(key: str, known: Iterable[str]) -> str:
    """The end of a sentence that offers the known key nearest to a mistyped one, if any is near."""
    nearest = difflib.get_close_matches(key[:100].lower(), known, n=1, cutoff=0.7)
    return f"; did you mean {nearest[0]}?" if nearest else ""
