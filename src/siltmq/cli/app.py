"""The command and its subcommands. Each imports what it needs when it runs, to start quickly."""

import io
import sys
from typing import Annotated, NoReturn

import typer

from siltmq.cli.check import check
from siltmq.cli.cluster import cluster
from siltmq.cli.dump import dump
from siltmq.cli.find import find
from siltmq.cli.group import group
from siltmq.cli.serve import serve
from siltmq.cli.status import CommandError, Status
from siltmq.cli.tenant import tenant
from siltmq.cli.text import printable
from siltmq.cli.trace import trace
from siltmq.cli.user import user
from siltmq.errors import DamageError, StartupError
from siltmq.version import VERSION

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(serve)
app.command()(find)
app.command()(trace)
app.command()(check)
app.command()(dump)
app.add_typer(group, name="group")
app.add_typer(tenant, name="tenant")
app.add_typer(user, name="user")
app.add_typer(cluster, name="cluster")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"siltmq {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A fast, durable message broker that unmodified Kafka and RocketMQ clients can use."""


def run() -> NoReturn:
    # Stored messages may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="siltmq", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), Status.REFUSED)
    except CommandError as error:
        _fail(str(error), error.status)
    except DamageError as error:
        _fail(str(error), Status.DAMAGE)
    except StartupError as error:
        _fail(str(error), Status.REFUSED)
    except OSError as error:
        _fail(
            f"{error.filename}: {error.strerror}" if error.filename else str(error), Status.REFUSED
        )


def _fail(message: str, status: Status) -> NoReturn:
    print(f"siltmq: {printable(message)}", file=sys.stderr)
    sys.exit(status)
