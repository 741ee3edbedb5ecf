"""`siltmq find`."""

import base64
import json
import os
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

from typer import Argument, Option

from siltmq._cli.figures import read_count
from siltmq._cli.moments import read_moment, spell_moment
from siltmq._cli.names import TopicName
from siltmq._cli.options import AsJson, Target, targeted
from siltmq._cli.status import CommandError

if TYPE_CHECKING:
    from siltmq._cli.remote import Remote

_PAGE_MESSAGES = 10_000


@targeted
def find(
    topic: TopicName,
    key: Annotated[
        str | None, Argument(metavar="[KEY]", help="A record key, silt-id or word of silt-keys.")
    ] = None,
    named_key: Annotated[str | None, Option("--key", metavar="KEY", help="The same.")] = None,
    key_hex: Annotated[str | None, Option(metavar="HEX", help="A binary key.")] = None,
    start: Annotated[
        str | None,
        Option("--from", metavar="TIME", help="15m, yesterday, 14:30, '2026-03-01 14:30Z', or ms."),
    ] = None,
    end: Annotated[
        str | None, Option("--to", metavar="TIME", help="The same forms. Both are included.")
    ] = None,
    partition: Annotated[int | None, Option(metavar="N", help="Only this partition.")] = None,
    limit: Annotated[str, Option(metavar="N", help="At most this many messages.")] = "100",
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Without a key, read all after --to for late records.")
    ] = False,
    as_json: AsJson = False,
    *,
    target: Target,
) -> None:
    """Show a running broker's messages by key, by time or by both, newest first.

    Example: siltmq find orders order-1042 --from '2 hours ago'
    """
    from siltmq._cli.remote import Remote

    now = datetime.now(UTC)
    parameters = {
        "key": read_key(key, named_key, key_hex),
        "from": _moment("--from", start, now),
        "to": _moment("--to", end, now),
        "partition": partition,
        "exhaustive": "true" if exhaustive else None,
    }
    if not topic or "/" in topic:
        raise CommandError(f"{topic!r} is not a topic's name")
    remote = Remote(target)
    pages = _pages(remote, topic, parameters, read_count("--limit", limit))
    try:
        if as_json:
            _print_json(list(pages))
        else:
            _print_lines(pages)
    except (KeyError, TypeError, ValueError):
        raise remote.stranger("its reply is not a list of messages") from None


def _pages(
    remote: "Remote", topic: str, parameters: dict[str, Any], limit: int
) -> Iterator[dict[str, Any]]:
    path, before = f"topics/{quote(os.fsencode(topic), safe='')}/messages", None
    while limit > 0:
        page = remote.get(
            path, {**parameters, "limit": min(limit, _PAGE_MESSAGES), "before": before}
        )
        yield page
        limit -= len(page["messages"])
        if not (page["messages"] and (before := page["next"])):
            return


def _print_json(pages: list[dict[str, Any]]) -> None:
    reply = {
        "messages": [message for page in pages for message in page["messages"]],
        "next": pages[-1]["next"],
        "exhaustive": all(page["exhaustive"] for page in pages),
    }
    print(json.dumps(reply))


def _print_lines(pages: Iterator[dict[str, Any]]) -> None:
    count, has_more, is_exhaustive = 0, False, True
    for page in pages:
        for message in page["messages"]:
            print(spell_message(message))
        count += len(page["messages"])
        has_more, is_exhaustive = bool(page["next"]), is_exhaustive and page["exhaustive"]
    sys.stdout.flush()
    if not count:
        print("No messages match.", file=sys.stderr)
    if has_more:
        print(f"These are the newest {count:,}. Raise --limit for more.", file=sys.stderr)
    if not is_exhaustive:
        print("Records that came much later than their time need --exhaustive.", file=sys.stderr)


def spell_message(message: dict[str, Any]) -> str:
    line = (
        f"{spell_moment(int(message['timestamp']))} partition={message['partition']:d}"
        f" offset={message['offset']:d} key={spell_field(message['key'])}"
        f" value={spell_field(message['value'])}"
    )
    if headers := message["headers"]:
        pairs = (f"{spell_field(each['name'])}: {spell_field(each['value'])}" for each in headers)
        line += f" headers=[{', '.join(pairs)}]"
    if message.get("truncated"):
        line += f" (cut short; the value has {message['value_bytes']:,d} bytes)"
    return line


def spell_field(field: Any) -> str:
    """Quoted, with every character that a terminal would act on escaped."""
    if field is None:
        return "null"
    return repr(field if isinstance(field, str) else base64.b64decode(field["base64"]))


def read_key(key: str | None, named_key: str | None, key_hex: str | None) -> bytes | None:
    given = [each for each in (key, named_key, key_hex) if each is not None]
    if len(given) > 1:
        raise CommandError("give only one of KEY, --key and --key-hex")
    if key_hex is None:
        return os.fsencode(given[0]) if given else None
    try:
        return bytes.fromhex(key_hex.removeprefix("0x"))
    except ValueError:
        raise CommandError(f"--key-hex: {key_hex!r} is not pairs of hex digits") from None


def _moment(flag: str, text: str | None, now: datetime) -> int | None:
    try:
        return None if text is None else read_moment(text, now, is_end=flag == "--to")
    except ValueError as error:
        raise CommandError(f"{flag}: {error}") from None
