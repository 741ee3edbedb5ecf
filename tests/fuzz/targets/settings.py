"""Settings, and the sizes and times in them."""

import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from siltmq._config import Settings, kinds
from siltmq._config.entry import SettingError
from siltmq._config.files import read_file
from siltmq._config.group import normalize_group_overrides
from siltmq._config.moments import read_moment
from siltmq._config.topic import TopicSettings, normalize_topic_overrides
from siltmq._errors import RefusedError
from siltmq._storage.policy import Policy, new_policies
from tests.fuzz.inputs import choose, choosing
from tests.fuzz.target import target

_KINDS = [
    kinds.Count(-5, kinds.INT64_MAX, unlimited=True),
    kinds.Size(0, kinds.INT64_MAX),
    kinds.Duration(0, kinds.INT64_MAX, bare_ms=60_000, kept_ms=1000),
    kinds.Durations(10**9),
    kinds.Ratio(),
    kinds.Endpoint(),
    kinds.HostNames(),
]
_AMOUNTS = "20,000|1.5 GiB|1h30m|[1s, 5e1 ms]|0.25|[::1]:9092|2 days ago|2026-03-01T14:30:00+01:00"
_NOW = datetime(2027, 1, 15, tzinfo=UTC)
_DEFAULTS = Settings.from_mapping({})


@target(lambda: _AMOUNTS.encode().split(b"|"))
def amounts(data):
    """A value's canonical spelling is read as the same value."""
    text, values = data.decode(errors="surrogateescape"), []
    for kind in _KINDS:
        with suppress(ValueError):
            values.append((kind, kind.parse(text)))
    for kind, value in values:
        assert (spelled := kind.format(value)) is None or kind.parse(spelled) == value
    with suppress(ValueError):
        values.append(read_moment(text, _NOW, is_end=True, zone=UTC))
    return bool(values)


def _override_seeds():
    yield b"retention.ms=3 days\nretention.bytes=1GiB\ncleanup.policy=compact,delete"
    yield b"index.interval.bytes=4k\nmin.cleanable.dirty.ratio=0.5\ncompression.type=lz4"
    yield b"share.auto.offset.reset=by_duration:PT1H\nconsumer.session.timeout.ms=50s"


@target(_override_seeds)
def overrides(data):
    """What clients may set for a topic or a group. A topic's must then fit the kernels."""
    given = dict(line.partition("=")[::2] for line in data.decode(errors="replace").split("\n"))
    with suppress(RefusedError):
        return bool(normalize_group_overrides(_DEFAULTS, given))
    try:
        settings = TopicSettings.resolve(_DEFAULTS, normalize_topic_overrides(given))
    except RefusedError:
        return False
    new_policies().assign(1, 1, 1, Policy.of(settings))
    return True


_SUFFIXES = ".properties", ".toml"


def _file_seeds():
    yield (
        choosing(_SUFFIXES, ".properties") + b"# why\nlog.retention.hours=1\\\n 2\nnode.id:\\u0031"
    )
    yield choosing(_SUFFIXES, ".toml") + b'node.id = 1\n[log]\nsegment.bytes = """\n64MiB"""\n'


@target(_file_seeds)
def settings_file(data):
    suffix, content = choose(_SUFFIXES, data)
    with tempfile.NamedTemporaryFile(suffix=suffix, buffering=0) as file:
        file.write(content)
        try:
            Settings.from_sources(read_file(Path(file.name)))
        except SettingError:
            return False
    return True
