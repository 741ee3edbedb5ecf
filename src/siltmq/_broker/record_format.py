"""What holds for every record that the broker layer stores. docs/disk-format.md has the layouts.

They fall under the version of the disk format, and have none of their own. Whatever in one is
unknown is refused all the same: skipped, it could be a denial or a limit, and the next snapshot
would drop it for good.
"""

import json
import struct
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from siltmq._errors import DamageError, RefusedError

MISFITS = ValueError, TypeError, LookupError, AttributeError, struct.error, RefusedError
"""What decoding raises for a record that doesn't have the expected layout."""


def to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def require_known(fields: Mapping[str, object], known: Collection[str]) -> None:
    if unknown := fields.keys() - known:
        raise ValueError(f"unknown field {min(unknown)!r}")


def unreadable(what: str, misfit: Exception) -> DamageError:
    return DamageError(
        f"{what} can't be read ({misfit}); if a newer siltmq has written it, upgrade this one"
    )


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turns a misfit into DamageError."""
    try:
        yield
    except MISFITS as misfit:
        raise unreadable(what, misfit) from None
