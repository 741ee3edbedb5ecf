"""`siltmq completion`, and the names that a running broker adds to the shell's completion."""

import os
import re
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

from typer import Argument, Context

from siltmq._cli.client.options import Target
from siltmq._cli.status import CommandError

_PATIENCE_S = 1
_MAX_NAMES = 1000
# A shell evaluates what it is offered, and anybody who can connect may name a group.
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./@%+-]*")


class Shell(StrEnum):
    BASH = "bash"
    ZSH = "zsh"
    FISH = "fish"


def completion(shell: Annotated[Shell, Argument(metavar="bash|zsh|fish")]) -> None:
    """Print the script that completes commands, options, and the names of topics and groups.

    Example: source <(siltmq completion bash)

    Example: siltmq completion fish > ~/.config/fish/completions/siltmq.fish
    """
    from siltmq._cli.app import build_app

    os.environ["_SILTMQ_COMPLETE"] = f"source_{shell}"
    build_app(())([], prog_name="siltmq")


def _names_of(kind: str) -> Callable[[Context, str], list[str]]:
    def complete(context: Context, incomplete: str) -> list[str]:
        from siltmq._cli.client.remote import Remote

        target = Target(*(context.params.get(f"target_{name}") for name in Target._fields))
        try:
            remote = Remote(target, patience_s=_PATIENCE_S, is_silent=True)
            page = remote.get(kind, {"search": incomplete or None, "limit": _MAX_NAMES})
            return [each["name"] for each in page[kind] if _PLAIN_NAME.fullmatch(each["name"])]
        except (CommandError, OSError, KeyError, TypeError):
            return []

    return complete


topic_names = _names_of("topics")
group_names = _names_of("groups")
