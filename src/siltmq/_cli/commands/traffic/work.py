"""The steps of `siltmq traffic record` and `replay`, with their questions and their progress."""

import json
import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from threading import Event

import typer

from siltmq._cli.commands.traffic.inputs import Cluster, Consent, Naming, Selection
from siltmq._cli.commands.traffic.view import Meter, open_capture, print_report, print_warnings
from siltmq._cli.status import CommandError, Status
from siltmq._cli.terminal.prompts import confirm
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted, spell_bytes, spell_seconds
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.capture.writer import CaptureWriter
from siltmq._traffic.client.connection import Connection
from siltmq._traffic.errors import TrafficError
from siltmq._traffic.private_files import check_creatable, create_private
from siltmq._traffic.recorder import Extent, Progress, Recorder, choose_topics
from siltmq._traffic.replay.destination import (
    Destination,
    is_source,
    message_limit_bytes,
    target_topics,
)
from siltmq._traffic.replay.ledger import Ledger
from siltmq._traffic.replay.replayer import Pacing, Replayer
from siltmq._traffic.reporting.broker_figures import BrokerWatch
from siltmq._traffic.reporting.report import make_report

_NAMED_TOPICS = 3


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except TrafficError as error:
        raise CommandError(str(error)) from None


def record(
    path: Path,
    cluster: Cluster,
    selection: Selection,
    extent: Extent,
    *,
    is_shape: bool,
    may_replace: bool,
    as_json: bool,
) -> None:
    check_creatable(path, may_replace=may_replace)
    connection = Connection(*cluster)
    topics = choose_topics(connection, *selection)
    recorder = Recorder(connection, topics, extent, is_shape=is_shape)
    what = f"{counted(len(topics), 'topic')} with {counted(sum(topics.values()), 'partition')}"

    def show(progress: Progress) -> None:
        amount = f"{counted(progress.messages, 'message')}, {spell_bytes(progress.size_bytes)}"
        meter.show(amount, progress.share)

    with _stopping() as stop, create_private(path, may_replace=may_replace) as file:
        writer = CaptureWriter(file, recorder.source)
        _say(f"Recording {'the shape of ' * is_shape}{what}. Ctrl-C ends it.")
        with closing(Meter()) as meter:
            recorder.run(writer, stop, show)
    if as_json:
        totals = {"messages": writer.messages, "size_bytes": writer.size_bytes}
        print(json.dumps(totals | {"topics": topics, "warnings": recorder.warnings}))
        return
    amount = f"{counted(writer.messages, 'message')} ({spell_bytes(writer.size_bytes)})"
    print(printable(f"Recorded {amount} in {path}."))
    is_idle = not writer.messages and extent.since == "now"
    hint = ["Nothing new arrived. For what is stored already, give --from start."] * is_idle
    print_warnings([*recorder.warnings, *hint])


def replay(
    path: Path,
    cluster: Cluster,
    pacing: Pacing,
    naming: Naming,
    nodes: Mapping[str, Callable[[], str]],
    consent: Consent,
    *,
    rereads: bool,
    html: Path | None,
    as_json: bool,
) -> None:
    if html:
        if html.resolve() == path.resolve():
            raise CommandError("--html names the capture itself")
        check_creatable(html, may_replace=consent.to_replace)
    capture = open_capture(path)
    if not capture.messages:
        raise CommandError(f"{path} holds no message{', as it was cut off' * capture.is_cut}")
    topics = target_topics(capture.source, naming.prefix, naming.renames)
    connection = Connection(*cluster)
    watch = BrokerWatch(nodes)
    watch.begin()  # A wrong --server shows before anything is created.
    with closing(Replayer(connection, capture, list(topics), pacing)) as replayer:
        destination = _prepare_topics(connection, capture, topics, naming, consent)
        replayer.warm_up(destination.places)
        watch.begin()
        _say(f"Replaying {counted(capture.messages, 'message')}{_how_long(capture, pacing)}.")

        def show(ledger: Ledger) -> None:
            counts = f"{ledger.sent:,} sent, {ledger.consumed:,} read, {ledger.failed:,} failed"
            meter.show(counts, (ledger.sent - ledger.outstanding) / capture.messages)

        with _stopping() as stop, closing(Meter()) as meter:
            outcome = replayer.run(stop, show)
            total = outcome.ledger.consumed
            if rereads and total and not (outcome.abandoned or stop.is_set()):
                replayer.reread(stop, lambda done: meter.show("Reading again", done / total))
    broker = watch.end()
    report = make_report(
        capture, connection, list(topics), pacing.speed, outcome, broker, watch.warnings
    )
    if as_json:
        print(json.dumps(asdict(report)))
    else:
        print_report(report)
    if html:
        from siltmq._traffic.reporting.page import render_page

        with create_private(html, may_replace=consent.to_replace) as file:
            file.write(render_page(report).encode(errors="replace"))
        _say(f"Wrote {html}.")
    if report.problems or report.is_interrupted:
        raise typer.Exit(Status.DAMAGE if report.problems else Status.INTERRUPTED)


def _prepare_topics(
    connection: Connection,
    capture: Capture,
    topics: dict[str, int],
    naming: Naming,
    consent: Consent,
) -> Destination:
    # A script that always says --yes must not get past this by a wrong address.
    if is_source(connection, capture.source) and not consent.to_source:
        danger = f"{connection.address} is the cluster that this capture was recorded from"
        if not sys.stdin.isatty():
            raise CommandError(f"{danger}; give --allow-source to write to it all the same")
        confirm(printable(f"{danger}. Write to it all the same?"), False)
    destination = Destination(connection, topics)
    if existing := destination.existing:
        names = ", ".join(existing[:_NAMED_TOPICS]) + ", ..." * (len(existing) > _NAMED_TOPICS)
        question = (
            f"{connection.address} already has {names}, whose consumers would get these messages."
            " Go on without a --prefix for new topics?"
        )
        confirm(printable(question), consent.to_existing)
    limit_bytes = message_limit_bytes(capture.largest_bytes)
    needed = {"max.message.bytes": str(limit_bytes)} if limit_bytes else {}
    destination.create(naming.replicas, needed | naming.settings)
    return destination


def _how_long(capture: Capture, pacing: Pacing) -> str:
    if pacing.speed is None:
        return " at full speed"
    span = spell_seconds(capture.span_ms / 1000 / pacing.speed)
    return f" over {'at most ' * bool(pacing.max_gap_ms)}{span}"


@contextmanager
def _stopping() -> Iterator[Event]:
    """The first Ctrl-C or SIGTERM sets the event, and a second acts as usual."""
    stop = Event()
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def ask_to_stop(*_: object) -> None:
        stop.set()
        restore()

    for number in previous:
        signal.signal(number, ask_to_stop)
    try:
        yield stop
    finally:
        restore()


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
