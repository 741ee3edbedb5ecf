"""Charts as markup for an HTML page: escaped, without scripts, and coloured by `STYLE`."""

from siltmq._charts.bars import bar_chart
from siltmq._charts.lines import Line, line_chart
from siltmq._charts.style import STYLE

__all__ = ["STYLE", "Line", "bar_chart", "line_chart"]
