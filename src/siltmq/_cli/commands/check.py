"""`siltmq check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from siltmq._cli.status import Status
from siltmq._cli.terminal.text import printable

if TYPE_CHECKING:
    from siltmq._storage.disk.interface import Disk

_REFRESH_S = 0.1


def check(
    directory: Annotated[Path, Argument(metavar="DIR", exists=True, file_okay=False)],
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    skip_cold: Annotated[
        bool, Option("--skip-cold", help="Don't download the cold tier's objects.")
    ] = False,
) -> None:
    """Verify a stopped broker's data directory. Exits 1 on damage, and changes nothing.

    It reads the warm and the cold tier too, and exits 2 if one can't be reached.

    Example: siltmq check ./siltmq-data
    """
    import asyncio

    from siltmq._broker.upkeep.check import Report, bytes_to_check, check_directory
    from siltmq._cli.offline import with_read_only_disk
    from siltmq._cli.terminal.progress import byte_progress
    from siltmq._storage.tiers.cloud import open_store

    stores = None if skip_cold else open_store
    report = Report()

    async def check_watched(disk: "Disk") -> None:
        total_bytes = await bytes_to_check(disk, directory, has_cold=not skip_cold)
        with byte_progress("Checking", total_bytes) as show:
            work = asyncio.create_task(check_directory(disk, directory, stores, report))
            while not work.done():
                await asyncio.wait([work], timeout=_REFRESH_S)
                show(report.checked_bytes)
        await work

    with_read_only_disk(check_watched)

    if as_json:
        print(json.dumps(asdict(report)))
    else:
        kinds = {"damage": report.damage, "unchecked": report.unchecked, "notice": report.notices}
        for label, findings in kinds.items():
            for finding in findings:
                print(f"{label}: {printable(finding)}")
        verdict = "Damaged" if report.damage else "Incomplete" if report.unchecked else "No damage"
        print(
            f"{verdict}. Shards: {report.shards:,}, "
            f"segments: {report.segments:,}, batches: {report.batches:,}, "
            f"bytes: {report.checked_bytes:,}"
        )
    if report.damage:
        raise Exit(Status.DAMAGE)
    if report.unchecked:
        raise Exit(Status.REFUSED)
