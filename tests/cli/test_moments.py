import time
from datetime import datetime

import pytest

from siltmq._cli.terminal.moments import read_moment, spell_moment

NOW = datetime.fromisoformat("2026-03-09T02:00:00Z")  # the evening of a change to summer time


@pytest.fixture(autouse=True)
def new_york(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def ms(utc):
    return round(datetime.fromisoformat(f"{utc}Z").timestamp() * 1000)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("now", "2026-03-09T02:00"),
        ("15m", "2026-03-09T01:45"),
        ("-1h30m", "2026-03-09T00:30"),
        ("now - 90s", "2026-03-09T01:58:30"),
        (" 2 Days ago", "2026-03-07T02:00"),
        ("today", "2026-03-08T05:00"),
        ("Yesterday 9:05", "2026-03-07T14:05"),
        ("14:30", "2026-03-08T18:30"),
        ("2026-01-02", "2026-01-02T05:00"),
        ("2026-07-02 14:30:05.250", "2026-07-02T18:30:05.250"),
        ("2026-07-02T14:30:05Z", "2026-07-02T14:30:05"),
        ("2026-07-02 14:30 UTC", "2026-07-02T14:30"),
        ("2026-07-02 14:30 +02:00", "2026-07-02T12:30"),
        ("1772000000", "2026-02-25T06:13:20"),
        ("1772000000.5", "2026-02-25T06:13:20.500"),
        ("1772000000123", "2026-02-25T06:13:20.123"),
        ("0", "1970-01-01T00:00"),
    ],
)
def test_a_time_is_read_as_people_type_it(text, utc):
    assert read_moment(text, NOW) == ms(utc)


def test_a_day_that_ends_a_range_counts_whole():
    assert read_moment("today", NOW, is_end=True) == ms("2026-03-09T04:00") - 1
    assert read_moment("14:30", NOW, is_end=True) == ms("2026-03-08T18:30")


@pytest.mark.parametrize(
    "text", ["", "t", "soon", "5 ago", "3 months", "25:00", "2026-02-30", "03/04/2026", "9" * 30]
)
def test_anything_else_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="is not a time such as"):
        read_moment(text, NOW)


def test_a_printed_time_can_be_typed_back():
    assert spell_moment(1772000000123) == "2026-02-25T01:13:20.123-05:00"
    assert read_moment(spell_moment(1772000000123), NOW) == 1772000000123
    assert [spell_moment(-1), spell_moment(2**62)] == ["-1", str(2**62)]
