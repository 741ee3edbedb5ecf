"""`siltmq user token` and `siltmq user key`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from siltmq._cli.client.options import AsJson, Target, Yes, command_group, targeted
from siltmq._cli.client.remote import asking, segment
from siltmq._cli.terminal.prompts import confirm, read_secret
from siltmq._cli.terminal.text import printable

token = command_group("Give out and take back API tokens. `siltmq user show` lists them.")
key = command_group("The same for the access keys of RocketMQ's clients.")

UserName = Annotated[str, Argument(metavar="USER")]


def user_path(name: str) -> str:
    return "users/" + segment(name, "a user's name")


@token.command("create")
@targeted
def create_token(
    name: UserName,
    *,
    lifetime: Annotated[
        str | None, Option(metavar="TIME", help="Such as 90d. By default it doesn't expire.")
    ] = None,
    label: Annotated[str, Option(metavar="TEXT", help="What it is for.")] = "",
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Print a new token that has all of the user's rights. It is never shown again.

    Example: siltmq user token create ann --lifetime 90d --label ci > ann.token
    """

    with asking(target, "a token") as remote:
        reply = remote.post(f"{user_path(name)}/tokens", {"label": label, "lifetime": lifetime})
        print(json.dumps(reply) if as_json else printable(reply["token"]), flush=True)
        if not as_json:
            print(f"Its id is {printable(reply['id'])}. It is not shown again.", file=sys.stderr)


@key.command("create")
@targeted
def create_key(
    name: UserName,
    *,
    access_key: Annotated[
        str | None, Option(metavar="KEY", help="One that clients have. By default a new one.")
    ] = None,
    secret_file: Annotated[
        Path | None, Option(metavar="FILE", help="With the secret that they have; - is stdin.")
    ] = None,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Print a new access key and its secret, which is never shown again.

    Example: read KEY SECRET < <(siltmq user key create ann)
    """

    fields = {"access_key": access_key, "secret_key": secret_file and read_secret(secret_file)}
    with asking(target, "an access key") as remote:
        reply = remote.post(f"{user_path(name)}/keys", fields)
        told = printable(" ".join(filter(None, (reply["access_key"], reply["secret_key"]))))
        print(json.dumps(reply) if as_json else told)


@token.command("delete")
@targeted
def delete_token(
    name: UserName,
    token_id: Annotated[str, Argument(metavar="ID")],
    *,
    yes: Yes = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Take a token back. The connections that have logged in with it end.

    Example: siltmq user token delete ann 3f9a1c0d5b7e2a64
    """
    # A whole token must get into no URL or message.
    _delete(name, "token", token_id.removeprefix("silt_").partition("_")[0], yes, as_json, target)


@key.command("delete")
@targeted
def delete_key(
    name: UserName,
    access_key: Annotated[str, Argument(metavar="KEY")],
    *,
    yes: Yes = False,
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Take an access key back. The connections that it has signed for end.

    Example: siltmq user key delete ann shop-backend
    """
    _delete(name, "key", access_key, yes, as_json, target)


def _delete(user: str, kind: str, name: str, yes: bool, as_json: bool, target: Target) -> None:
    with asking(target, f"a {kind}") as remote:
        path = f"{user_path(user)}/{kind}s/{segment(name, f'a {kind}')}"
        confirm(printable(f"Delete {kind} {name} of {user}, and end its connections?"), yes)
        reply = remote.delete(path)
        print(json.dumps(reply) if as_json else f"Deleted {kind} {printable(reply['deleted'])}.")
