"""The Jinja environment. Everything is escaped, and a name that isn't defined is an error."""

from collections.abc import Callable
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from siltmq import _charts as charts
from siltmq._http.dashboard.assets import asset_path
from siltmq._http.dashboard.filters import FILTERS
from siltmq._http.dashboard.links import path_of
from siltmq._version import VERSION


def _as_markup(draw: Callable[..., str]) -> Callable[..., Markup]:
    """A chart escapes its own texts."""
    return lambda *given, **named: Markup(draw(*given, **named))


ENVIRONMENT = Environment(
    loader=PackageLoader("siltmq._http.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
ENVIRONMENT.filters.update(FILTERS)
ENVIRONMENT.globals.update(
    api=partial(path_of, "api", "v1"),
    asset=asset_path,
    bar_chart=_as_markup(charts.bar_chart),
    line_chart=_as_markup(charts.line_chart),
    Line=charts.Line,
    version=VERSION,
)
