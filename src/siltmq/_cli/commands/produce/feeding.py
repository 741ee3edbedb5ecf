"""Takes `siltmq produce` through its files, and says how far it has come."""

import json
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from pathlib import Path

from siltmq._cli.client.names import topic_path
from siltmq._cli.client.remote import RefusalError, Remote
from siltmq._cli.commands.produce.drafts import Draft, Drafting, describes_messages, read_json
from siltmq._cli.commands.produce.lines import LineError, Lines
from siltmq._cli.commands.produce.sending import RefusedLineError, Sending, spell_lines
from siltmq._cli.status import CommandError, Status
from siltmq._cli.terminal.progress import byte_progress
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

STDIN = Path("-")
_JSON_SUFFIXES = ".jsonl", ".ndjson"


@dataclass(frozen=True, kw_only=True)
class Reading:
    form: str
    encoding: str
    keeps_blank: bool
    keeps_partitions: bool
    first_line: int


class Feeding:
    def __init__(
        self, remote: Remote, topic: str, reading: Reading, drafting: Drafting, patience_s: float
    ) -> None:
        self._remote = remote
        self._topic = topic
        self._reading = reading
        self._drafting = drafting
        self._sending = Sending(remote, topic_path(topic), patience_s)
        self._blank_lines = self._moved = 0
        self._file, self._is_first_file = STDIN, True
        self._next_line = 1
        """The first of this file that is neither pending nor done with."""

    def run(self, files: Sequence[Path], as_json: bool) -> None:
        total_bytes = _total_bytes(files)
        watching = byte_progress("Sending", total_bytes) if total_bytes else nullcontext(None)
        try:
            with watching as show:
                done_bytes = 0
                for index, file in enumerate(files):
                    first = 1 if index else self._reading.first_line
                    self._file, self._is_first_file, self._next_line = file, not index, first
                    done_bytes += self._feed(done_bytes, show)
        except KeyboardInterrupt:
            raise self._stopped(CommandError("interrupted", Status.INTERRUPTED), as_json) from None
        except OSError as error:
            reason = CommandError(f"{self._source}: {error.strerror or error}")
            raise self._stopped(reason, as_json) from None
        except CommandError as error:
            raise self._stopped(error, as_json) from None
        told = f"Sent {counted(self._sending.sent, 'message')} to {printable(self._topic)}."
        if self._blank_lines:
            told += f" Passed over {counted(self._blank_lines, 'blank line')}."
        if self._moved:
            told += f" Placed {self._moved:,d} by key, since the topic lacked their partitions."
        print(json.dumps(self._counts()) if as_json else told)

    @property
    def _source(self) -> str:
        return "the standard input" if self._file == STDIN else str(self._file)

    def _feed(self, done_bytes: int, show: Callable[[int], None] | None) -> int:
        with nullcontext(sys.stdin) if self._file == STDIN else self._file.open("rb") as file:
            lines, shown_bytes = Lines(file.fileno(), self._reading.encoding), 0
            try:
                for draft in self._drafts(lines):
                    if draft is None:
                        self._sending.flush()
                        continue
                    self._sending.add(lines.number, draft)
                    self._next_line = lines.number + 1
                    if show and shown_bytes != lines.read_bytes:
                        show(done_bytes + (shown_bytes := lines.read_bytes))
            except LineError as error:
                self._sending.flush()
                self._next_line = lines.number
                raise RefusedLineError(lines.number, str(error)) from None
            self._sending.flush()
            return lines.read_bytes

    def _drafts(self, lines: Lines) -> Iterator[Draft | None]:
        """None when the input pauses."""
        form, drafting = self._reading.form, self._drafting
        if form == "whole":
            yield drafting.of_value(lines.whole())
            return
        first = self._next_line
        is_json = form == "auto" and self._file.suffix.lower() in _JSON_SUFFIXES
        for line in lines.as_bytes(first) if form == "bytes" else lines.as_text(first):
            if line is None:
                yield None
            elif self._is_passed_over(line, form):
                self._blank_lines += 1
            elif isinstance(line, bytes):
                yield drafting.of_bytes(line)
            else:
                if form == "auto":
                    opening = lines.skipped_opening or line
                    form = "jsonl" if describes_messages(opening, line) else "lines"
                is_object = form == "jsonl"
                if is_json and not is_object:
                    read_json(line)
                yield drafting.of_object(line, self._keeps) if is_object else drafting.of_line(line)

    def _is_passed_over(self, line: str | bytes, form: str) -> bool:
        content = line if form == "bytes" else line.strip()
        return not (content or (self._reading.keeps_blank and form != "jsonl"))

    def _keeps(self, partition: int) -> bool:
        if not self._reading.keeps_partitions:
            return False
        is_there = self._partition_count is None or partition < self._partition_count
        self._moved += not is_there and bool(partition)
        return is_there

    @cached_property
    def _partition_count(self) -> int | None:
        """None if the user may not know."""
        try:
            return int(self._remote.get(topic_path(self._topic))["partitions"])
        except RefusalError as refusal:
            return 0 if refusal.http_status == HTTPStatus.NOT_FOUND else None

    def _counts(self) -> dict[str, object]:
        return {"topic": self._topic, "sent": self._sending.sent, "blank_lines": self._blank_lines}

    def _stopped(self, error: CommandError, as_json: bool) -> CommandError:
        pending, sent = self._sending.pending, self._sending.sent
        line = pending[0].line if pending else self._next_line
        stored, doubtful = self._sending.exceptions()
        if as_json:
            rest = {"file": str(self._file), "next_line": line}
            rest |= {"later_lines_stored": stored, "lines_in_doubt": doubtful}
            print(json.dumps(self._counts() | rest), flush=True)
        is_whole, told = self._reading.form == "whole", str(error).rstrip(".")
        if isinstance(error, RefusedLineError):
            told = f"{self._source}{'' if is_whole else f', line {error.line}'}: {told}"
        told += f". Sent {counted(sent, 'message')}"
        if is_whole:
            told += f": the files before {self._source}" if sent and pending else ""
            told += f"; {self._source} may or may not be stored" if doubtful else ""
        elif stored or doubtful:
            told += f": all before line {line} of {self._source}"
            told += f", and {spell_lines(stored)}" if stored else ""
            told += f"; {spell_lines(doubtful)} may or may not be stored" if doubtful else ""
        elif sent:
            told += f": all before line {line} of {self._source}. --from-line {line} goes on there"
            told += "" if self._is_first_file else ", if you leave out the files before it"
        return CommandError(told, error.status)


def _total_bytes(files: Sequence[Path]) -> int | None:
    """None if one is a pipe. It also finds a missing file before anything is sent."""
    try:
        found = [os.fstat(sys.stdin.fileno()) if file == STDIN else file.stat() for file in files]
    except FileNotFoundError as error:
        raise CommandError(
            f"{error.filename}: {error.strerror}. To send a text, pipe it in:"
            " echo TEXT | siltmq produce TOPIC"
        ) from None
    for file, each in zip(files, found, strict=True):
        if stat.S_ISDIR(each.st_mode):
            raise CommandError(f"{file} is a directory")
    are_files = all(stat.S_ISREG(each.st_mode) for each in found)
    return sum(each.st_size for each in found) if are_files else None
