"""`siltmq trace`."""

import os
import re
import sys
from typing import Annotated, Any

from typer import Argument, Option

from siltmq._cli.client.listing import show
from siltmq._cli.client.names import TopicName, topic_path
from siltmq._cli.client.options import AsJson, Target, targeted
from siltmq._cli.client.remote import asking
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.messages import read_key, spell_field
from siltmq._cli.terminal.moments import spell_moment
from siltmq._cli.terminal.text import printable

_MESSAGE_ID = re.compile(r"[0-9]{1,9}-[0-9]{1,18}")
_STEP_WIDTH = len("dead-lettered")


@targeted
def trace(
    topic: TopicName,
    subject: Annotated[
        str | None,
        Argument(metavar="KEY", help="A key as for `find`, or a message's id."),
    ] = None,
    key: Annotated[str | None, Option("--key", metavar="KEY", help="Only as a key.")] = None,
    key_hex: Annotated[str | None, Option(metavar="HEX", help="A binary key.")] = None,
    message_id: Annotated[
        str | None, Option("--id", metavar="ID", help="Only as an id: PARTITION-OFFSET.")
    ] = None,
    limit: Annotated[int | None, Option(metavar="N", help="10 messages unless given.")] = None,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Show what has happened to messages of a topic that has trace.enable.

    Example: siltmq trace orders order-1042
    """

    if [subject, key, key_hex, message_id].count(None) != 3:
        raise CommandError("give one of KEY, --key, --key-hex and --id")
    path = f"{topic_path(topic)}/traces"
    if subject and _MESSAGE_ID.fullmatch(subject):
        message_id = subject
    parameters = {
        "key": read_key(subject, key, key_hex),
        "id": message_id and os.fsencode(message_id),
        "limit": limit,
    }
    with asking(target, "a trace") as remote:
        show(remote.get(path, parameters), as_json, _print_trace)


def _print_trace(reply: dict[str, Any]) -> None:
    messages = reply["messages"]
    if messages:
        print("\n\n".join("\n".join(map(printable, _lines(message))) for message in messages))
    sys.stdout.flush()
    if not messages:
        print("No messages match.", file=sys.stderr)
    if reply["more"]:
        print(f"These are the newest {len(messages)}. Raise --limit for more.", file=sys.stderr)
    for note in reply["notes"]:
        print(printable(f"Note: {note}."), file=sys.stderr)


def _lines(message: dict[str, Any]) -> list[str]:
    key = "" if message["key"] is None else f" key={spell_field(message['key'])}"
    return [
        f"{message['topic']} {message['id']}{key}",
        *(f"  {_event(event, message)}" for event in message["events"]),
        *(f"  Note: {note}." for note in message["notes"]),
    ]


def _event(event: dict[str, Any], message: dict[str, Any]) -> str:
    def address(fields: dict[str, Any] | None) -> str:
        if fields is None:
            return "(deleted topic)"
        topic = "" if fields["topic"] == message["topic"] else f"{fields['topic']}/"
        return f"{topic}{fields['id']}"

    words = [spell_moment(int(event["time"])), f"{event['event']:{_STEP_WIDTH}}"]
    words.append(
        address(event.get("at")) + (f" -> {address(event['to'])}" if "to" in event else "")
    )
    words += [f"{name}={event[name]!r}" for name in ("group", "client") if name in event]
    words += [f"{name}={event[name]}" for name in ("host", "view", "attempt") if name in event]
    if "until" in event:
        words.append(f"until={spell_moment(int(event['until']))}")
    if "reason" in event:
        words.append(f"reason={event['reason']!r}")
    return " ".join(words)
