"""`siltmq backup`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from siltmq._cli.client.options import AsJson, Target, command_group, targeted
from siltmq._cli.client.remote import Remote
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.figures import read_rate, spell_size
from siltmq._cli.terminal.moments import spell_moment
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

if TYPE_CHECKING:
    from siltmq._storage.backup.reader import ArchiveReader

backup = command_group("Copy a running broker or cluster into one file, and restore that.")

_NEEDS_SETTINGS = (
    "It needs the original's settings for logins and retention, which it lacks. By default\n"
    "nobody has to log in, and topics without a retention of their own keep only 7 days."
)

Existing = Annotated[
    Path, Argument(metavar="FILE", exists=True, dir_okay=False, allow_dash=True, show_default=False)
]


@backup.command()
@targeted
def create(
    file: Annotated[Path, Argument(metavar="FILE", dir_okay=False, show_default=False)],
    rate: Annotated[
        str | None,
        Option(
            "--rate", metavar="RATE", help="The most that the broker sends; 100MB/s by default."
        ),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", "--force", help="Replace FILE once the new backup is whole.")
    ] = False,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Take a consistent backup while clients go on. It needs an administrator.

    FILE holds every tenant's messages, unencrypted. It appears once it is verified and synced.

    Example: siltmq backup create monday.tar --rate 50MB/s
    """
    from siltmq._cli.commands.backup.files import download

    wanted = {} if rate is None else {"bytes_per_s": read_rate("--rate", rate)}
    archive = download(Remote(target), wanted, file, may_overwrite=overwrite)
    _report(f"Wrote {file}", archive, {}, as_json)


@backup.command()
def verify(file: Existing, as_json: AsJson = False) -> None:
    """Check every byte of a backup, or with - of the standard input. Exits 1 on damage.

    Example: siltmq backup verify monday.tar
    """
    from siltmq._cli.commands.backup.files import opened

    with opened(file, "Verifying") as archive:
        archive.verify()
    _report(f"{archive.name} is sound", archive, {}, as_json)


@backup.command()
def restore(
    file: Existing,
    data_dirs: Annotated[
        list[Path],
        Option(
            "--data-dir",
            metavar="DIR",
            file_okay=False,
            show_default=False,
            help="An empty or new directory. Repeat it to spread the shards over several disks.",
        ),
    ],
    keep_cluster_id: Annotated[
        bool, Option("--keep-cluster-id", help="Only if the original is gone for good.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a single node's data directories from a backup, or with - from the standard input.

    Example: siltmq backup restore monday.tar --data-dir /var/lib/siltmq
    """
    import shlex

    from siltmq._cli.commands.backup.files import opened, unpack
    from siltmq._config.kinds import Directories

    try:
        data_dirs = list(Directories().parse(data_dirs))  # as `serve` will read them
    except ValueError as error:
        raise CommandError(f"--data-dir: {error}") from None
    with opened(file, "Restoring") as archive:
        cluster_id = unpack(archive, data_dirs, keeps_cluster_id=keep_cluster_id)
    paths = [str(each) for each in data_dirs]
    more = {"restored_cluster_id": cluster_id, "data_dirs": paths}
    _report(f"Restored {archive.name}", archive, more, as_json)
    if not as_json:
        print(_NEEDS_SETTINGS)
        options = shlex.join(word for path in paths for word in ("--data-dir", path))
        print(printable(f"Start it, as cluster {cluster_id}, with: siltmq serve {options}"))


def _report(done: str, archive: "ArchiveReader", more: Mapping[str, object], as_json: bool) -> None:
    about = archive.description
    if as_json:
        print(json.dumps({**about.summary(), "size_bytes": archive.size_bytes, **more}))
        return
    size = f"{spell_size(archive.size_bytes)} in {counted(len(about.shards), 'shard')}"
    origin = f"cluster {about.cluster_id} as of {spell_moment(about.created_ms)}"
    print(printable(f"{done}: {size}, of {origin}"))
