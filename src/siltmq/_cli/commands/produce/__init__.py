"""`siltmq produce`."""

import codecs
import os
import sys
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from siltmq._cli.client.names import TopicName, topic_path
from siltmq._cli.client.options import AsJson, Target, targeted
from siltmq._cli.client.remote import asking
from siltmq._cli.commands.produce.drafts import Drafting, as_field
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.figures import read_count, read_span_ms
from siltmq._cli.terminal.moments import read_moment
from siltmq._cli.terminal.stopping import sigterm_as_ctrl_c
from siltmq._config.units import SECOND_MS


class Format(StrEnum):
    AUTO = "auto"
    LINES = "lines"
    JSONL = "jsonl"
    BYTES = "bytes"
    WHOLE = "whole"


def _reading(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Input")


def _of_each(text: str, *names: str, metavar: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Each message")


_FORMATS = (
    "lines: each is a value. jsonl: each has a message's fields, as from `consume --json`."
    " auto: one of those, by the first line. bytes: lines, undecoded. whole: a file is a value."
)


@targeted
def produce(
    topic: TopicName,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="By default, the standard input.")
    ] = None,
    *,
    form: Annotated[Format, _reading(_FORMATS, "--format", metavar="FORMAT")] = Format.AUTO,
    jsonl: Annotated[bool, _reading("Short for --format jsonl.", "--jsonl")] = False,
    encoding: Annotated[str, _reading("Of text without a BOM.", metavar="NAME")] = "utf-8",
    keep_blank: Annotated[bool, _reading("Send blank lines too.", "--keep-blank")] = False,
    from_line: Annotated[str, _reading("Start there in the first file.", metavar="N")] = "1",
    repartition: Annotated[
        bool, _reading("Place consumed messages by key, and not as they were.", "--repartition")
    ] = False,
    key: Annotated[str | None, _of_each("Its key.", "--key", metavar="KEY")] = None,
    key_separator: Annotated[
        str | None, _of_each(r"Its key comes before this, such as : or \t.", metavar="TEXT")
    ] = None,
    key_field: Annotated[
        str | None, _of_each("It is a JSON object, and this field is its key.", metavar="NAME")
    ] = None,
    header: Annotated[
        list[str] | None, _of_each("It may repeat.", "--header", "-H", metavar="NAME=VALUE")
    ] = None,
    tag: Annotated[str | None, _of_each("For filters.", "--tag", metavar="TAG")] = None,
    partition: Annotated[int | None, _of_each("By default, by its key.", metavar="N")] = None,
    delay: Annotated[str | None, _of_each("Hold it back, such as 30m.", metavar="TIME")] = None,
    deliver_at: Annotated[
        str | None, _of_each("Hold it until then: '2026-03-01 14:30'.", metavar="TIME")
    ] = None,
    timeout: Annotated[
        str, Option(metavar="TIME", help="How long to try while the broker says to try again.")
    ] = "60s",
    as_json: AsJson = False,
    target: Target,
) -> None:
    """Send each line of files or of the standard input as a message.

    If it stops early, it names the line and says which messages are stored.

    Example: echo 'order-1:2 teapots' | siltmq produce orders --key-separator : --tag paid

    Example: siltmq produce events events.jsonl --key-field user_id

    Example: siltmq consume orders --to-end --json | siltmq produce orders-copy
    """
    from siltmq._cli.commands.produce.feeding import STDIN, Feeding, Reading

    topic_path(topic)
    if [key, key_separator, key_field].count(None) < 2:
        raise CommandError("give only one of --key, --key-separator and --key-field")
    reading = Reading(
        form=_format(form, jsonl, key_separator, key_field, keep_blank),
        encoding=_encoding(encoding),
        keeps_blank=keep_blank,
        keeps_partitions=not repartition and partition is None,
        first_line=read_count("--from-line", from_line),
    )
    if reading.form == Format.WHOLE and reading.first_line > 1:
        raise CommandError("--format whole has no lines for --from-line")
    if partition is not None and partition < 0:
        raise CommandError("--partition: they count from 0")
    defaults = {"key": key and _as_given(key), "tag": tag, "partition": partition}
    drafting = Drafting(
        {k: v for k, v in (defaults | _timing(delay, deliver_at)).items() if v is not None},
        list(map(_header, header or ())),
        key_separator and key_separator.replace(r"\t", "\t"),
        key_field,
    )
    patience_s = read_span_ms("--timeout", timeout) / SECOND_MS
    files = files or [STDIN]
    with asking(target, "a user") as remote:
        # So that nobody types a line, or starts a pipe, for a broker that isn't there.
        remote.get("me")
    if STDIN in files and sys.stdin.isatty():
        print("Type a message on each line, and end with Ctrl-D.", file=sys.stderr)
    with sigterm_as_ctrl_c():
        Feeding(remote, topic, reading, drafting, patience_s).run(files, as_json)


def _format(
    form: Format, jsonl: bool, key_separator: str | None, key_field: str | None, keep_blank: bool
) -> Format:
    if jsonl and form not in (Format.AUTO, Format.JSONL):
        raise CommandError(f"give only one of --jsonl and --format {form}")
    form = Format.JSONL if jsonl else form
    if key_separator == "":
        raise CommandError("--key-separator is empty")
    if key_separator is not None and form in (Format.JSONL, Format.WHOLE):
        raise CommandError(f"--key-separator doesn't go with --format {form}")
    if key_field is not None and form in (Format.BYTES, Format.WHOLE):
        raise CommandError(f"--key-field doesn't go with --format {form}")
    is_plain = key_separator is not None or keep_blank
    return Format.LINES if key_field is not None or (is_plain and form == Format.AUTO) else form


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise CommandError(f"--encoding: {name!r} is not one such as cp1252 or utf-16-le") from None
    return codecs.lookup(name).name


def _as_given(argument: str) -> object:
    """An argument may have bytes that are no text."""
    return argument if argument.isascii() else as_field(os.fsencode(argument))


def _header(assignment: str) -> dict[str, object]:
    name, separator, value = assignment.partition("=")
    if not (name and separator):
        raise CommandError(f"--header: {assignment!r} is not of the form NAME=VALUE")
    return {"name": name, "value": _as_given(value)}


def _timing(delay: str | None, deliver_at: str | None) -> dict[str, int]:
    if delay is not None and deliver_at is not None:
        raise CommandError("give only one of --delay and --deliver-at")
    if deliver_at is None:
        return {} if delay is None else {"delay": read_span_ms("--delay", delay)}
    now = datetime.now(UTC)
    try:
        due_ms = read_moment(deliver_at, now)
    except ValueError:
        why = "is not a time such as 14:30 or '2026-03-01 14:30'"
        raise CommandError(f"--deliver-at: {deliver_at!r} {why}") from None
    # Such as 15m, which here means a quarter of an hour ago.
    if due_ms < read_moment("now", now):
        raise CommandError(f"--deliver-at: {deliver_at!r} is past; for a span, give --delay")
    return {"deliver_at": due_ms}
