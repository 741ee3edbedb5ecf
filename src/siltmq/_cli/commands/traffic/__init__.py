"""`siltmq traffic`: records real topics, and replays them against a test cluster."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from siltmq._cli.client.options import AsJson, Target, command_group, targeted
from siltmq._cli.status import CommandError

traffic = command_group("Record topics of any Kafka cluster, and replay them on a test cluster.")


def _option(name: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return Option(*name.split(), metavar=metavar, help=text, rich_help_panel=panel)


CaptureFile = Annotated[Path, Argument(metavar="FILE", help="The capture.")]
Bootstrap = Annotated[
    str | None, _option("--bootstrap -b", "HOST:PORT", "Its Kafka port.", "Cluster")
]
ClientConfig = Annotated[
    Path | None,
    _option("--client-config", "FILE", "Client properties, Java's or librdkafka's.", "Cluster"),
]
ClientPairs = Annotated[
    list[str] | None, _option("-X", "KEY=VALUE", "One client property. Repeat it.", "Cluster")
]
Timeout = Annotated[
    str, _option("--timeout", "TIME", "Give up when it is silent for so long.", "Cluster")
]


@traffic.command()
def record(
    file: CaptureFile,
    topics: Annotated[
        list[str] | None, _option("--topic -t", "NAME", "Repeat it, or use commas.")
    ] = None,
    pattern: Annotated[
        str | None, _option("--pattern", "REGEX", "Topics whose whole name matches.")
    ] = None,
    is_shape: Annotated[
        bool, Option("--shape", help="Keep sizes, timing and key spread, and no contents.")
    ] = False,
    since: Annotated[str, _option("--from", "WHEN", "now, start, or a time: 2h, 14:30.")] = "now",
    until: Annotated[
        str | None, _option("--until", "WHEN", "end (as it is now), or a time.", "Limits")
    ] = None,
    duration: Annotated[
        str | None, _option("--duration", "TIME", "So much traffic, as in 10m.", "Limits")
    ] = None,
    count: Annotated[str | None, _option("--count", "N", "So many messages.", "Limits")] = None,
    size: Annotated[
        str | None, _option("--size", "SIZE", "So many bytes of messages.", "Limits")
    ] = None,
    may_replace: Annotated[
        bool, Option("--overwrite", "--force", help="Replace FILE if it exists.")
    ] = False,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
    pairs: ClientPairs = None,
    timeout: Timeout = "30s",
    as_json: AsJson = False,
) -> None:
    """Copy topics into a file, until a limit or Ctrl-C. It joins no group and commits nothing.

    Example: siltmq traffic record peak.cap -b kafka:9092 -t orders --duration 10m

    Example: siltmq traffic record all.cap -b kafka:9092 -t orders --from start --until end

    Example: siltmq traffic record pay.cap --client-config app.properties --pattern 'pay.*' --shape
    """
    _require_extra()
    from siltmq._cli.commands.traffic import inputs as given
    from siltmq._cli.commands.traffic import work

    with work.refusing():
        work.record(
            file,
            given.cluster(bootstrap, client_config, pairs, timeout),
            given.selection(topics, pattern),
            given.extent(since, until, duration, count, size),
            is_shape=is_shape,
            may_replace=may_replace,
            as_json=as_json,
        )


@traffic.command()
@targeted
def replay(
    file: CaptureFile,
    target: Target,
    speed: Annotated[str, _option("--speed", "FACTOR", "As in 0.1x or 10x, or max.")] = "1x",
    max_gap: Annotated[
        str | None, _option("--max-gap", "TIME", "Cut the capture's silences to this.")
    ] = None,
    timestamps: Annotated[
        Literal["keep", "now"],
        Option("--timestamps", case_sensitive=False, help="What the messages are stamped with."),
    ] = "keep",
    producers: Annotated[
        int | None,
        Option(min=1, max=256, metavar="N", help="By default one for 5 partitions, up to 16."),
    ] = None,
    rereads: Annotated[
        bool, Option("--reread", help="Then read it all again, as a consumer that comes late.")
    ] = False,
    html: Annotated[Path | None, _option("--html", "FILE", "Write a page with plots.")] = None,
    may_replace: Annotated[
        bool, Option("--overwrite", "--force", help="Replace that page if it exists.")
    ] = False,
    prefix: Annotated[str, _option("--prefix", "TEXT", "Put it before each name.", "Topics")] = "",
    renames: Annotated[
        list[str] | None, _option("--rename", "OLD=NEW", "Repeat it for several.", "Topics")
    ] = None,
    replicas: Annotated[
        int | None,
        Option(min=1, max=1000, metavar="N", help="For new topics.", rich_help_panel="Topics"),
    ] = None,
    settings: Annotated[
        list[str] | None, _option("--set", "KEY=VALUE", "A setting for new topics.", "Topics")
    ] = None,
    yes: Annotated[
        bool, Option("--yes", "-y", help="Add to topics that exist, without asking.")
    ] = False,
    allow_source: Annotated[
        bool, Option("--allow-source", help="Replay even on the cluster that was recorded.")
    ] = False,
    bootstrap: Bootstrap = None,
    client_config: ClientConfig = None,
    pairs: ClientPairs = None,
    timeout: Timeout = "30s",
    as_json: AsJson = False,
) -> None:
    """Send a capture to a test cluster, read it back, and report. Any loss gives status 1.

    siltmq's cache, index and fsync figures come only with --server: every node's URL, with commas.

    Example: siltmq traffic replay peak.cap -b test:9092 --speed 10x

    Example: siltmq traffic replay peak.cap -b test:9092 --server test:9080 --html run.html

    Example: siltmq traffic replay peak.cap -b test:9092 --speed max --prefix run2. -X acks=1
    """
    _require_extra()
    from siltmq._cli.commands.traffic import inputs as given
    from siltmq._cli.commands.traffic import work

    with work.refusing():
        work.replay(
            file,
            given.cluster(bootstrap, client_config, pairs, timeout),
            given.pacing(speed, max_gap, timestamps, producers),
            given.naming(prefix, renames, replicas, settings),
            given.nodes(target),
            given.Consent(to_existing=yes, to_source=allow_source, to_replace=may_replace),
            rereads=rereads,
            html=html,
            as_json=as_json,
        )


@traffic.command()
def show(file: CaptureFile, as_json: AsJson = False) -> None:
    """Verify a capture, and say what it holds.

    Example: siltmq traffic show peak.cap
    """
    from siltmq._cli.commands.traffic.view import show_capture
    from siltmq._traffic.errors import TrafficError

    try:
        show_capture(file, as_json=as_json)
    except TrafficError as error:
        raise CommandError(str(error)) from None


def _require_extra() -> None:
    if find_spec("confluent_kafka") is None:
        raise CommandError("this needs confluent-kafka; run pip install 'siltmq[traffic]'")
