"""The command and its subcommands. Each imports what it needs when it runs, to start quickly."""

import io
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from siltmq._cli.status import CommandError, Status
from siltmq._cli.terminal.text import printable
from siltmq._errors import DamageError, StartupError
from siltmq._version import VERSION

COMMANDS = {
    "serve": "Run",
    "topic": "Use",
    "group": "Use",
    "produce": "Use",
    "consume": "Use",
    "find": "Use",
    "trace": "Use",
    "doctor": "Operate",
    "cluster": "Operate",
    "tenant": "Operate",
    "user": "Operate",
    "plan": "Operate",
    "backup": "Operate",
    "traffic": "Operate",
    "check": "Read a stopped broker's files",
    "dump": "Read a stopped broker's files",
    "completion": "Run",
}
"""With its heading in the help. Each is the function or Typer of that name in commands/<name>."""


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        pretty_exceptions_enable=False, context_settings={"help_option_names": ["--help", "-h"]}
    )
    app.callback()(_root)
    for name in names:
        command = getattr(import_module(f"siltmq._cli.commands.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=COMMANDS[name])
        else:
            app.command(name, rich_help_panel=COMMANDS[name])(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"siltmq {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A fast, durable message broker that unmodified Kafka and RocketMQ clients can use.

    Example: siltmq serve
    """


def run() -> NoReturn:
    _replace_closed_streams()
    # Stored messages may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] or ["help"]
    if arguments[0] == "help":
        arguments = [*arguments[1:], "--help"]
    _refuse_early_option(arguments[0])
    # Only the command that is named is loaded, so that the others cost its start nothing.
    app = build_app(arguments[:1] if arguments[0] in COMMANDS else COMMANDS)
    try:
        status = app(arguments, prog_name="siltmq", standalone_mode=False)
        print(end="", flush=True)
        sys.exit(status)
    except BrokenPipeError:
        _leave_closed_pipe()
    except SystemExit as stop:
        # Typer and Rich answer a closed pipe with 1, which here would mean damage.
        if isinstance(stop.__context__, BrokenPipeError):
            _leave_closed_pipe()
        raise
    except typer.Abort:
        _fail("the input ended", Status.INTERRUPTED)
    except typer.TyperException as error:
        _fail(error.format_message().replace("\n\t", " "), Status.REFUSED)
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


def _refuse_early_option(first: str) -> None:
    """Typer would say that `siltmq --server URL topic list` has no such option."""
    if first.startswith("--"):
        from siltmq._cli.client.options import Target

        name = first.partition("=")[0]
        if name[2:].replace("-", "_") in Target._fields:
            why = f"{name} goes after the command, as in: siltmq topic list {name} ..."
            _fail(why, Status.REFUSED)


def _replace_closed_streams() -> None:
    """Python makes those None. A closed input stays unreadable, or it would pass for empty."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), mode))


def _leave_closed_pipe() -> NoReturn:
    """At once, or Python would complain of what it can't flush."""
    os._exit(Status.CLOSED_PIPE)


def _fail(message: str, status: Status) -> NoReturn:
    print(f"siltmq: {printable(message)}", file=sys.stderr)
    sys.exit(status)
