"""The options of every command that acts on a running broker."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Context, Option, Typer

DEFAULT_ADDRESS = "127.0.0.1:9080"

AsJson = Annotated[bool, Option("--json", help="Print the reply as JSON.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Don't ask first.")]
Limit = Annotated[str, Option(metavar="N", help="At most so many rows, or all.")]
Search = Annotated[str | None, Argument(metavar="TEXT", help="Only those with this in their name.")]


def _option(name: str, metavar: str, text: str, *, has_variable: bool = True) -> Any:
    variable = f"SILTMQ_{name.upper().replace('-', '_')}" if has_variable else None
    return Option(
        f"--{name}", metavar=metavar, help=text, envvar=variable, rich_help_panel="Broker"
    )


class Target(NamedTuple):
    """Which broker to ask, and as whom."""

    server: Annotated[
        str | None, _option("server", "URL", f"Its HTTP port; by default {DEFAULT_ADDRESS}.")
    ] = None
    user: Annotated[
        str | None,
        _option(
            "user",
            "NAME",
            "Log in, also by SILTMQ_USER. The password is asked for, unless it is in"
            " SILTMQ_PASSWORD or SILTMQ_PASSWORD_FILE, or follows the name and a colon.",
            has_variable=False,
        ),
    ] = None
    token: Annotated[
        str | None,
        _option(
            "token",
            "TOKEN",
            "Log in with an API token, also by SILTMQ_TOKEN or SILTMQ_TOKEN_FILE.",
            has_variable=False,
        ),
    ] = None
    tenant: Annotated[
        str | None, _option("tenant", "NAME", "As an administrator, act in this tenant.")
    ] = None
    ca_file: Annotated[
        Path | None, _option("ca-file", "FILE", "Use TLS, and trust these authorities.")
    ] = None
    cert_file: Annotated[
        Path | None, _option("cert-file", "FILE", "Use TLS, and show this certificate.")
    ] = None
    key_file: Annotated[
        Path | None, _option("key-file", "FILE", "Its key, if that is in a file of its own.")
    ] = None

    def __repr__(self) -> str:
        return f"Target({self.server!r})"


def command_group(text: str) -> Typer:
    """Commands under one name, which alone shows their help."""
    group = Typer()

    @group.callback(invoke_without_command=True, help=text)
    def show_help(context: Context) -> None:
        if context.invoked_subcommand is None:
            print(context.get_help())

    return group


def targeted(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the fields of Target as options, in place of its parameter `target`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "target"]
    shared = [
        inspect.Parameter(
            f"target_{name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind
        )
        for name, kind in Target.__annotations__.items()
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(target=Target(*(given.pop(each.name) for each in shared)), **given)

    vars(run)["__signature__"] = inspect.Signature([*own, *shared])
    run.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return run
