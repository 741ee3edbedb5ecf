"""`siltmq consume`."""

import base64
import json
import os
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from siltmq._cli.client.names import TopicName, topic_path
from siltmq._cli.client.options import Target, targeted
from siltmq._cli.client.remote import asking
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.figures import read_count, read_span_ms
from siltmq._cli.terminal.messages import spell_message
from siltmq._cli.terminal.moments import read_place
from siltmq._cli.terminal.stopping import sigterm_as_ctrl_c
from siltmq._cli.terminal.text import harmless
from siltmq._config.units import SECOND_MS

if TYPE_CHECKING:
    from siltmq._cli.commands.consume.following import Follower, Message


def _showing(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Output")


@targeted
def consume(
    topic: TopicName,
    *,
    start: Annotated[
        str | None,
        Option(
            "--from", metavar="WHERE", show_default="start", help="Or end, 15m, yesterday, 14:30."
        ),
    ] = None,
    # Kafka's console consumer needs it, so people type it.
    from_beginning: Annotated[bool, Option("--from-beginning", hidden=True)] = False,
    offset: Annotated[int | None, Option(metavar="N", min=0, help="Or from this offset.")] = None,
    last: Annotated[
        str | None, Option(metavar="N", help="Or from each partition's last N offsets.")
    ] = None,
    partition: Annotated[
        list[int] | None, Option(metavar="N", min=0, help="Only this one. It may repeat.")
    ] = None,
    matching: Annotated[
        str | None, Option("--filter", metavar="FILTER", help="Tags, or SQL92 over headers.")
    ] = None,
    limit: Annotated[
        str | None, Option("--max", "--limit", "-n", metavar="N", help="Stop after so many.")
    ] = None,
    to_end: Annotated[bool, Option("--to-end", "-e", help="Stop at the present end.")] = False,
    timeout: Annotated[
        str | None, Option(metavar="TIME", help="Stop when none has come for so long.")
    ] = None,
    key_separator: Annotated[
        str | None, _showing("Print the key and this before the value.", metavar="TEXT")
    ] = None,
    details: Annotated[bool, _showing("With time, place, key and headers.", "--details")] = False,
    raw: Annotated[bool, _showing("The exact bytes, with nothing escaped.", "--raw")] = False,
    as_json: Annotated[bool, _showing("An object a line, as produce takes it.", "--json")] = False,
    target: Target,
) -> None:
    """Print a topic's messages, and then follow it until Ctrl-C. It joins no group.

    Example: siltmq consume orders --from end --filter "amount > 100" --details

    Example: siltmq consume orders --from yesterday --to-end --json > orders.jsonl
    """
    from siltmq._cli.commands.consume.following import Course, Follower

    if [start, offset, last].count(None) < 2 + from_beginning:
        raise CommandError("give only one of --from, --offset and --last")
    if as_json + details + (raw or key_separator is not None) > 1:
        raise CommandError("--json and --details go with no other form of output")
    course = Course(
        start=read_place(
            "--from", "start" if start is None else start, "--offset", datetime.now(UTC)
        ),
        offset=offset if last is None else -read_count("--last", last),
        partitions=partition or (),
        matching=matching,
        stops_at_end=to_end,
        max_messages=None if limit is None else read_count("--max", limit),
        idle_s=None if timeout is None else read_span_ms("--timeout", timeout) / SECOND_MS,
    )
    printer = _Printer(key_separator, as_json=as_json, has_details=details, is_raw=raw)
    try:
        with sigterm_as_ctrl_c(), asking(target, "messages") as remote:
            printer.run(Follower(remote, topic_path(topic), course), tells_waiting=not to_end)
    except KeyboardInterrupt:
        if to_end or limit is not None:
            raise  # it has not printed all that it was asked for
    except BrokenPipeError:
        # The reader has all that it wants, as with `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _Printer:
    def __init__(
        self, key_separator: str | None, *, as_json: bool, has_details: bool, is_raw: bool
    ) -> None:
        self._separator = key_separator and os.fsencode(key_separator.replace(r"\t", "\t"))
        self._as_json = as_json
        self._has_details = has_details
        self._is_raw = is_raw
        # On a terminal the escapes speak for themselves. In a file they could pass for the data.
        self._must_warn = not sys.stdout.isatty()

    def run(self, follower: "Follower", *, tells_waiting: bool) -> None:
        tells_waiting &= sys.stderr.isatty()
        for messages in follower.pages():
            if self._is_raw:
                sys.stdout.buffer.write(b"".join(self._bytes(each) + b"\n" for each in messages))
            else:
                sys.stdout.write("".join(f"{self._line(each)}\n" for each in messages))
            sys.stdout.flush()
            if tells_waiting and not messages:
                tells_waiting = False
                print("Waiting for messages. Ctrl-C stops.", file=sys.stderr)

    def _line(self, message: "Message") -> str:
        if self._as_json:
            unsaid = () if message["truncated"] else ("value_bytes", "truncated")
            return json.dumps({k: field for k, field in message.items() if k not in unsaid})
        if self._has_details:
            return spell_message(message)
        data = self._bytes(message)
        line = harmless(data.decode(errors="backslashreplace"))
        if self._must_warn and line.encode(sys.stdout.encoding, "backslashreplace") != data:
            self._must_warn = False
            why = "some characters are shown as escapes; --raw and --json are exact"
            print(f"siltmq: warning: {why}", file=sys.stderr)
        return line

    def _bytes(self, message: "Message") -> bytes:
        value = _content(message["value"])
        return _content(message["key"]) + self._separator + value if self._separator else value


def _content(field: Any) -> bytes:
    if field is None:
        return b""
    return field.encode() if isinstance(field, str) else base64.b64decode(field["base64"])
