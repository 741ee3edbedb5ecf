"""How templates spell numbers, times and users' text. Each filter shows None as a dash."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby

from markupsafe import Markup, escape

from siltmq._config.gloss import glossed
from siltmq._figures import UNKNOWN, counted, spell
from siltmq._http.dashboard import contents

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_SHOWN_CHARACTERS = 300


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def moment(time_ms: int | None) -> Markup:
    """A producer may set any timestamp, even one that no calendar has."""
    if time_ms is None or time_ms < 0:
        return Markup(UNKNOWN)
    try:
        when = _EPOCH + timedelta(milliseconds=time_ms)
    except OverflowError:
        return escape(f"{time_ms} ms")
    exact = when.isoformat(timespec="milliseconds")
    return Markup('<time datetime="{0}" title="{0}">{1:%Y-%m-%d %H:%M:%S} UTC</time>').format(
        exact, when
    )


def plain(text: object, limit: int = _MAX_SHOWN_CHARACTERS) -> str:
    """For titles and attributes: one line, with invisible characters spelled as escapes."""
    whole = UNKNOWN if text is None else str(text)
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in whole[:limit])
    return shown + "…" * (len(whole) > limit)


def visible(text: object, limit: int = _MAX_SHOWN_CHARACTERS, lines: bool = False) -> Markup:
    """Users' text, which can neither hide characters nor turn its surroundings around.

    With `lines`, line feeds and tabs stay what they are.
    """
    whole = UNKNOWN if text is None else str(text)
    kept = "\n\t" if lines else ""
    pieces = []
    for is_shown, group in groupby(whole[:limit], lambda each: each.isprintable() or each in kept):
        run = "".join(group)
        marked = Markup('<span class="escape">{}</span>')
        pieces.append(escape(run) if is_shown else marked.format(plain(run, limit)))
    if len(whole) > limit:
        pieces.append(Markup('<span class="muted">…</span>'))
    return Markup("<bdi>{}</bdi>").format(Markup().join(pieces))


FILTERS: dict[str, Callable[..., object]] = {
    "bytes": partial(spell, unit="bytes"),
    "byte_rate": partial(spell, unit="bytes/s"),
    "rate": partial(spell, unit="/s"),
    "compact": partial(spell, unit=""),
    "duration": partial(spell, unit="ms"),
    "seconds": partial(spell, unit="s"),
    "percent": partial(spell, unit="share"),
    "glance": contents.glance,
    "key_query": contents.key_query,
    "rendering": contents.rendering,
    "number": number,
    "glossed": glossed,
    "moment": moment,
    "plain": plain,
    "counted": counted,
    "spell": spell,
    "visible": visible,
}
