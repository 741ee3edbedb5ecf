"""Reads the options of `siltmq traffic`."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from siltmq._cli.client.login import with_password
from siltmq._cli.client.options import Target
from siltmq._cli.client.remote import Remote
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.moments import read_moment, read_time
from siltmq._config.units import COUNT, HOUR_MS, SECOND_MS, SIZE, TIME, Units
from siltmq._traffic.client.properties import Properties
from siltmq._traffic.errors import TrafficError
from siltmq._traffic.recorder import Extent
from siltmq._traffic.replay.destination import check_topic_name
from siltmq._traffic.replay.replayer import Pacing

_SLOWEST, _FASTEST = 0.001, 1_000_000


class Cluster(NamedTuple):
    properties: Properties
    timeout_s: float


class Selection(NamedTuple):
    names: list[str]
    pattern: re.Pattern[str] | None


class Naming(NamedTuple):
    prefix: str
    renames: dict[str, str]
    replicas: int | None
    settings: dict[str, str]


class Consent(NamedTuple):
    to_existing: bool
    to_source: bool
    to_replace: bool


def cluster(
    bootstrap: str | None, path: Path | None, pairs: list[str] | None, timeout: str
) -> Cluster:
    timeout_ms = _amount("--timeout", timeout, TIME) or 0
    if timeout_ms > HOUR_MS:
        raise CommandError("--timeout: it can be an hour at most")
    return Cluster(Properties(bootstrap, path, pairs or ()), timeout_ms / SECOND_MS)


def selection(topics: list[str] | None, pattern: str | None) -> Selection:
    names = [name.strip() for each in topics or () for name in each.split(",") if name.strip()]
    if not names and pattern is None:
        raise CommandError("say what to record, with --topic or --pattern")
    for name in names:
        check_topic_name(name)
    try:
        return Selection(names, None if pattern is None else re.compile(pattern))
    except re.error as error:
        raise CommandError(
            f"--pattern takes a regular expression, as in 'pay.*': {error}"
        ) from None


def extent(
    since: str, until: str | None, duration: str | None, count: str | None, size: str | None
) -> Extent:
    now = datetime.now(UTC)
    now_ms = read_moment("now", now)
    first: Literal["start", "now"] | int = "now"
    if since.strip().lower() in ("start", "earliest", "beginning"):
        first = "start"
    elif since.strip().lower() not in ("now", "latest", "end"):
        first = read_time("--from", since, now)
        if not 0 <= first <= now_ms:
            raise CommandError(f"--from: {since!r} is not in the past")
    last: Literal["end"] | int | None = None
    if until is not None and until.strip().lower() in ("end", "latest", "now"):
        last = "end"
    elif until is not None:
        last = read_time("--until", until, now, is_end=True)
    if first == "now" and last is not None and (last == "end" or last <= now_ms):
        raise CommandError(f"--until {until} leaves nothing to record; give --from, or --duration")
    if isinstance(first, int) and isinstance(last, int) and last < first:
        raise CommandError("--until is before --from")
    return Extent(
        since=first,
        until=last,
        duration_ms=_amount("--duration", duration, TIME),
        messages=_amount("--count", count, COUNT),
        size_bytes=_amount("--size", size, SIZE),
    )


def pacing(speed: str, max_gap: str | None, timestamps: str, producers: int | None) -> Pacing:
    factor = None
    if (spelled := speed.strip().lower()) != "max":
        try:
            factor = float(spelled.rstrip("x\N{MULTIPLICATION SIGN}"))
        except ValueError:
            factor = math.nan
        if not _SLOWEST <= factor <= _FASTEST:
            raise CommandError(f"--speed: {speed!r} is not a speed such as 0.1x, 1x, 10x or max")
    gap_ms = _amount("--max-gap", max_gap, TIME)
    return Pacing(
        speed=factor, max_gap_ms=gap_ms, keeps_timestamps=timestamps == "keep", producers=producers
    )


def naming(
    prefix: str, renames: list[str] | None, replicas: int | None, settings: list[str] | None
) -> Naming:
    new_names = _pairs("--rename: expected OLD=NEW", renames)
    return Naming(prefix, new_names, replicas, _pairs("--set: expected KEY=VALUE", settings))


def nodes(target: Target) -> dict[str, Callable[[], str]]:
    """For each URL of --server, a function that returns its /metrics."""
    urls = [url.strip().rstrip("/") for url in (target.server or "").split(",") if url.strip()]
    if not urls and any(target):
        raise CommandError("that login is for --server; one for the Kafka port is a -X property")
    target = with_password(target) if urls else target
    return {url: partial(_scrape, Remote(target._replace(server=url))) for url in urls}


def _scrape(remote: Remote) -> str:
    try:
        return remote.metrics()
    except CommandError as error:
        raise TrafficError(str(error)) from None


def _pairs(complaint: str, texts: list[str] | None) -> dict[str, str]:
    parts = [text.partition("=") for text in texts or ()]
    if not all(key and equals for key, equals, _ in parts):
        raise CommandError(complaint)
    return {key.strip(): value.strip() for key, _, value in parts}


def _amount(option: str, text: str | None, units: Units) -> int | None:
    if text is None:
        return None
    try:
        amount = units.read(text, SECOND_MS if units is TIME else 1)
    except ValueError as error:
        raise CommandError(f"{option}: {error}") from None
    if amount <= 0:
        raise CommandError(f"{option}: it must be more than 0")
    return math.ceil(amount)
