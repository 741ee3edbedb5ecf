from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._config import Address
from siltmq._config.broker import BROKER_SETTINGS
from siltmq._config.kinds import INT64_MAX, Count, Directories, Duration, Endpoint, Flag, Size
from siltmq._config.topic import TOPIC_SETTINGS

COUNT = Count(0, INT64_MAX)
SIZE = Size(0, INT64_MAX, unlimited=True)
TIME = Duration(0, INT64_MAX, unlimited=True)
MINUTES = Duration(1, bare_ms=60_000, kept_ms=60_000)
ALL_SETTINGS = [*BROKER_SETTINGS.values(), *TOPIC_SETTINGS.values()]


@pytest.mark.parametrize(
    ("kind", "typed", "meant"),
    [
        (COUNT, "20,000", 20_000),
        (COUNT, "20 000", 20_000),
        (COUNT, "20\N{NARROW NO-BREAK SPACE}000", 20_000),
        (COUNT, "20_000", 20_000),
        (COUNT, " +7 ", 7),
        (COUNT, "1.5k", 1500),
        (COUNT, 2e6, 2_000_000),
        (COUNT, "9223372036854775807", INT64_MAX),
        (SIZE, "64MiB", 64 * 2**20),
        (SIZE, "4 kb", 4000),
        (SIZE, "4KiB", 4096),
        (SIZE, "1.5 GB", 1_500_000_000),
        (SIZE, "0.1KiB", 102),
        (SIZE, "1,024 bytes", 1024),
        (SIZE, "Unlimited", -1),
        (SIZE, -1, -1),
        (TIME, "3d", 259_200_000),
        (TIME, "3 Days", 259_200_000),
        (TIME, "1h30m", 5_400_000),
        (TIME, "1 hour 30 minutes", 5_400_000),
        (TIME, "0.5s", 500),
        (TIME, "250", 250),
        (TIME, timedelta(hours=2), 7_200_000),
        (MINUTES, "90", 90),
        (MINUTES, "2d", 2880),
        (Flag(), "TRUE", True),
        (Flag(), "off", False),
        (Flag(), False, False),
        (Endpoint(), "localhost:9092", Address("localhost", 9092)),
        (Endpoint(), "[::1]:0", Address("::1", 0)),
        (Endpoint(), ":9092", Address("0.0.0.0", 9092)),
        (Endpoint(), ("::1", 5), Address("::1", 5)),
        (Endpoint(optional=True), "OFF", None),
        (Endpoint(optional=True), False, None),
        (Directories(), "/a, /b,", (Path("/a"), Path("/b"))),
        (Directories(), ["/a,b"], (Path("/a,b"),)),
        (Directories(), Path("/a,b"), (Path("/a,b"),)),
        (Directories(), "~/data", (Path.home() / "data",)),
    ],
)
def test_a_value_is_read_as_it_was_meant(kind, typed, meant):
    assert kind.parse(typed) == meant


@pytest.mark.parametrize(
    ("kind", "typed", "reason"),
    [
        (COUNT, "1,5", "not a whole number"),
        (COUNT, "1,0000", "not a whole number"),
        (COUNT, "1.5", "not a whole number"),
        (COUNT, "20.000", "ambiguous"),
        (COUNT, "", "not a whole number"),
        (COUNT, True, "not a whole number"),
        (COUNT, "-1", "from 0 to"),
        (COUNT, "9" * 5000, "not a whole number"),
        (COUNT, [1, 2], "one value"),
        (SIZE, "3 days", "not a size"),
        (SIZE, "1,5 GB", "not a size"),
        (SIZE, "-2", "or -1 for no limit"),
        (TIME, "64MiB", "not a time"),
        (TIME, "1h30", "not a time"),
        (TIME, "1 month", "not a time"),
        (MINUTES, "90s", "not a multiple of 60,000 ms"),
        (Flag(), "maybe", "neither true nor false"),
        (Endpoint(), "9092", "not an address"),
        (Endpoint(), "::1:9092", "not an address"),
        (Endpoint(), "host:65536", "not an address"),
        (Endpoint(), "off", "not an address"),
        (Directories(), "", "at least one"),
        (Directories(), [""], "not a path"),
        (Directories(), "/a,/a/../a", "twice"),
    ],
)
def test_a_doubtful_value_is_refused_with_the_reason(kind, typed, reason):
    with pytest.raises(ValueError, match=reason):
        kind.parse(typed)


@pytest.mark.parametrize("setting", ALL_SETTINGS, ids=lambda setting: setting.key)
def test_every_default_survives_being_written_and_read(setting):
    assert setting.kind.parse(setting.kind.format(setting.default)) == setting.default


@given(
    st.sampled_from(ALL_SETTINGS),
    st.text() | st.text("0123456789.,_ -+ekmibdsh:[]~") | st.floats() | st.integers() | st.none(),
)
def test_any_value_is_refused_or_has_a_stable_spelling(setting, value):
    try:
        parsed = setting.kind.parse(value)
    except ValueError:
        return
    if not isinstance(setting.kind, Directories):  # A path may end in a space; a list may not.
        assert setting.kind.parse(setting.kind.format(parsed)) == parsed
