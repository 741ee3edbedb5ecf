"""Topics and groups as arguments, and as steps of a path."""

import os
from typing import Annotated
from urllib.parse import quote

from typer import Argument

from siltmq._cli.commands.completion import group_names, topic_names
from siltmq._cli.status import CommandError

TopicName = Annotated[str, Argument(metavar="TOPIC", autocompletion=topic_names)]
GroupId = Annotated[str, Argument(metavar="GROUP", autocompletion=group_names)]


def topic_path(name: str) -> str:
    if name in ("", ".", "..") or "/" in name:
        raise CommandError(f"{name!r} is not a topic's name")
    return f"topics/{quote(os.fsencode(name), safe='')}"


def group_path(group_id: str) -> str:
    if not group_id:
        raise CommandError("the group's id is empty")
    return f"groups/{quote(os.fsencode(group_id), safe='')}"
