"""`siltmq serve`."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Option

from siltmq._config import Entry, SettingError, load_settings
from siltmq._config.entry import option_entry

_ADDRESS = "HOST:PORT"


def serve(
    data_dir: Annotated[
        list[str] | None,
        Option(metavar="DIR", show_default="./siltmq-data", help="Repeat for several disks."),
    ] = None,
    listen: Annotated[
        str | None,
        Option(metavar=_ADDRESS, show_default="127.0.0.1:9092", help="For Kafka clients."),
    ] = None,
    advertise: Annotated[
        str | None, Option(metavar=_ADDRESS, help="What clients are told, if not --listen.")
    ] = None,
    http: Annotated[
        str | None,
        Option(
            metavar=f"{_ADDRESS}|off",
            show_default="127.0.0.1:9080",
            help="For the API, /healthz and /metrics.",
        ),
    ] = None,
    rocketmq: Annotated[
        str | None,
        Option(metavar=_ADDRESS, show_default="off", help="For classic RocketMQ clients."),
    ] = None,
    rocketmq_grpc: Annotated[
        str | None,
        Option(metavar=_ADDRESS, show_default="off", help="For RocketMQ's 5.x clients."),
    ] = None,
    etcd: Annotated[
        str | None, Option(metavar="URL[,URL]", help="Join the cluster that this etcd keeps.")
    ] = None,
    node_id: Annotated[
        str | None, Option(metavar="N", show_default="1", help="This broker's id.")
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", readable=False, help="Settings, as .toml or .properties."),
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. Repeat for more.")
    ] = None,
) -> None:
    """Run a broker until SIGTERM or Ctrl-C.

    Settings come from flags, then SILTMQ_* variables, then the file.

    Example: siltmq serve --data-dir /var/lib/siltmq --set log.retention.ms=3d
    """
    named = {
        "data-dir": data_dir or None,
        "listen": listen,
        "advertise": advertise,
        "http": http,
        "node-id": node_id,
        "rocketmq": rocketmq,
        "rocketmq-grpc": rocketmq_grpc,
        "etcd": etcd,
    }
    flags = [_entry(assignment) for assignment in assignments or []]
    named_flags = [
        Entry(key, value, f"--{key}") for key, value in named.items() if value is not None
    ]
    settings = load_settings(flags, named_flags, environment=os.environ, file=config)

    from siltmq._server.foreground import serve_until_signal

    serve_until_signal(settings)


def _entry(assignment: str) -> Entry:
    key, separator, value = assignment.partition("=")
    if not separator:
        shown = re.sub(r"(?is)(password).+", r"\1...", assignment)
        raise SettingError(f"--set: {shown!r} is not of the form KEY=VALUE")
    return option_entry(key, value, "--set")
