"""What a command asks of its user: a secret, or whether to go on."""

import sys
from getpass import getpass
from pathlib import Path
from typing import BinaryIO

from siltmq._cli.status import CommandError, Status

_MAX_SECRET_BYTES = 4096


def confirm(question: str, is_confirmed: bool) -> None:
    if is_confirmed:
        return
    if not sys.stdin.isatty():
        raise CommandError(f"{question} Give --yes to say so without a terminal")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise CommandError("nothing was changed")


def ask_secret(prompt: str) -> str:
    try:
        return getpass(prompt)
    except (EOFError, UnicodeError):
        raise CommandError("nothing was entered", Status.INTERRUPTED) from None


def read_secret(path: Path) -> str:
    """The first line of a file, or of the standard input for `-`."""
    if str(path) == "-":
        return _first_line(sys.stdin.buffer, "the standard input")
    with path.open("rb") as file:
        return _first_line(file, str(path))


def new_password(user: str, path: Path | None) -> str:
    if path or not sys.stdin.isatty():
        return read_secret(path or Path("-"))
    password = ask_secret(f"New password for {user}: ")
    if password != ask_secret("Again: "):
        raise CommandError("the passwords differ, and nothing was changed")
    return password


def _first_line(file: BinaryIO, source: str) -> str:
    line = file.readline(_MAX_SECRET_BYTES).removesuffix(b"\n").removesuffix(b"\r")
    try:
        if text := line.decode("utf-8-sig"):
            return text
    except UnicodeError:
        raise CommandError(f"{source} is not in UTF-8") from None
    raise CommandError(f"{source} has no password or secret in its first line")
