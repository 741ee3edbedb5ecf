"""`siltmq find`."""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

from typer import Argument, Option

from siltmq._cli.client.names import TopicName, topic_path
from siltmq._cli.client.options import AsJson, Target, targeted
from siltmq._cli.client.remote import Remote, asking
from siltmq._cli.terminal.figures import read_count
from siltmq._cli.terminal.messages import read_key, spell_message
from siltmq._cli.terminal.moments import read_time

_PAGE_MESSAGES = 10_000


@targeted
def find(
    topic: TopicName,
    key: Annotated[
        str | None, Argument(metavar="KEY", help="A record key, silt-id or word of silt-keys.")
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

    now = datetime.now(UTC)
    parameters = {
        "key": read_key(key, named_key, key_hex),
        "from": None if start is None else read_time("--from", start, now),
        "to": None if end is None else read_time("--to", end, now, is_end=True),
        "partition": partition,
        "exhaustive": "true" if exhaustive else None,
    }
    path, count = f"{topic_path(topic)}/messages", read_count("--limit", limit)
    with asking(target, "messages") as remote:
        pages = _pages(remote, path, parameters, count)
        if as_json:
            _print_json(list(pages))
        else:
            _print_lines(pages)


def _pages(
    remote: Remote, path: str, parameters: dict[str, Any], limit: int
) -> Iterator[dict[str, Any]]:
    before = None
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
