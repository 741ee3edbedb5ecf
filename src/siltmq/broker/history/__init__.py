"""What a node remembers of its own figures, for charts, the doctor and forecasts."""

from siltmq.broker.history.charting import Series
from siltmq.broker.history.forecasting import Forecast
from siltmq.broker.history.reading import Reading
from siltmq.broker.history.service import Forecasts, History, Windows
from siltmq.broker.history.window import DiskWindow, GroupLag, Window

__all__ = [
    "DiskWindow",
    "Forecast",
    "Forecasts",
    "GroupLag",
    "History",
    "Reading",
    "Series",
    "Window",
    "Windows",
]
