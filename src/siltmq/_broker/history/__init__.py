"""What a node remembers of its own figures, for charts, the doctor and forecasts."""

from siltmq._broker.history.charting import Series
from siltmq._broker.history.forecasting import Forecast
from siltmq._broker.history.reading import Reading
from siltmq._broker.history.service import Forecasts, History, NodeWindows
from siltmq._broker.history.window import DiskWindow, Window

__all__ = [
    "DiskWindow",
    "Forecast",
    "Forecasts",
    "History",
    "NodeWindows",
    "Reading",
    "Series",
    "Window",
]
