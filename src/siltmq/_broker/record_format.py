"""What holds for every record that the broker layer stores. docs/disk-format.md has the layouts.

They fall under the version of the disk format, and have none of their own. Whatever in one is
unknown is refused all the same: skipped, it could be a denial or a limit, and the next snapshot
would drop it for good.
"""

import json
from collections.abc import Collection, Mapping


def to_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def require_known(fields: Mapping[str, object], known: Collection[str]) -> None:
    if unknown := fields.keys() - known:
        raise ValueError(f"unknown field {min(unknown)!r}")
