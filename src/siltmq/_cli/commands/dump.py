"""`siltmq dump`."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from siltmq._cli.status import Status

if TYPE_CHECKING:
    from siltmq._storage.disk.interface import Disk

_INDENTS = dict.fromkeys(("batch", "share", "file", "stray", "key"), "  ") | {"record": "    "}


def dump(
    file: Annotated[Path, Argument(metavar="FILE", exists=True, dir_okay=False)],
    records: Annotated[bool, Option("--records", help="Show a segment's records too.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object per line.")] = False,
) -> None:
    """Show a segment, settled or not, a manifest, a snapshot or an index file. Exits 1 on damage.

    Example: siltmq dump --records siltmq-data/shard-2/0000000000.log
    """
    from siltmq._broker.access.redaction import redacted
    from siltmq._cli.offline import with_read_only_disk
    from siltmq._storage.tools.dump import dump_file

    async def print_items(disk: "Disk") -> bool:
        damaged = False
        async for item in dump_file(disk, file, records=records):
            if item["item"] == "record":
                key, value = item["key"], item["value"]
                if isinstance(key, bytes) and isinstance(value, bytes):
                    item["value"] = redacted(key, value)
            print(json.dumps(item, default=_bytes_as_json) if as_json else _line(item))
            damaged |= item["item"] == "damage"
        return damaged

    if with_read_only_disk(print_items):
        raise Exit(Status.DAMAGE)


def _line(item: Mapping[str, object]) -> str:
    name = str(item["item"])
    fields = (f"{key}={_spelled(value)}" for key, value in item.items() if key != "item")
    return f"{_INDENTS.get(name, '')}{name} {' '.join(fields)}"


def _spelled(value: object) -> str:
    """Users' bytes are quoted, with every character that a terminal would act on escaped."""
    match value:
        case None:
            return "null"
        case bytes():
            text = _decoded(value)
            return repr(value if text is None else text)
        case (str(header_name), header_value):
            return f"{header_name!r}: {_spelled(header_value)}"
        case [*elements]:
            return f"[{', '.join(map(_spelled, elements))}]"
    return str(value)


def _bytes_as_json(data: bytes) -> object:
    text = _decoded(data)
    return {"base64": base64.b64encode(data).decode()} if text is None else text


def _decoded(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
