"""The log of `siltmq serve`: one line per event, on standard error."""

import io
import json
import logging
import re
import sys
import threading
from collections import Counter
from datetime import UTC, datetime
from types import TracebackType

log = logging.getLogger(__name__)

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_OF_CONNECTIONS = frozenset(
    {
        "siltmq._rocketmq.grpc.transport.connection",
        "siltmq._rocketmq.remoting.replies",
        "siltmq._serving.link",
        "uvicorn.error",
    }
)
"""Whoever can connect can make these complain, without a login."""
LINES_PER_WINDOW = 200
WINDOW_S = 60


class LineFormatter(logging.Formatter):
    """Escapes control characters, so that a client's name cannot forge a line or move a cursor."""

    default_msec_format = "%s.%03d"

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        line = super().formatMessage(record)
        return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], line)


class JsonFormatter(logging.Formatter):
    """One object a line, in ASCII, with a traceback inside it."""

    def format(self, record: logging.LogRecord) -> str:
        event = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            event["exception"] = self.formatException(record.exc_info)
        return json.dumps(event)


class _StrayLines(io.TextIOBase):
    """Stands in for standard error, and logs what is printed there, such as a failed start."""

    def __init__(self) -> None:
        self._unfinished = ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        if message := "\n".join(lines).strip():
            log.error("%s", message)
        return len(text)


class FloodFilter(logging.Filter):
    """Bounds each kind of complaint about connections. Errors always pass."""

    def __init__(self) -> None:
        super().__init__()
        self._counts: Counter[tuple[str, int]] = Counter()
        self._began_s = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name not in _OF_CONNECTIONS or record.levelno >= logging.ERROR:
            return True
        if abs(record.created - self._began_s) >= WINDOW_S:
            self._counts, self._began_s = Counter(), record.created
        self._counts[kind := (record.name, record.lineno)] += 1
        if self._counts[kind] == LINES_PER_WINDOW:
            record.msg = f"{record.msg} (more like this are left out for up to {WINDOW_S} s)"
        return self._counts[kind] <= LINES_PER_WINDOW


def configure_logging(level: str, form: str) -> None:
    """`level` applies to the broker's own loggers; libraries are heard from warnings up."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if form == "json" else LineFormatter())
    handler.addFilter(FloodFilter())
    handler.setLevel(level.upper())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("siltmq").setLevel(level.upper())
    if form == "json":
        _log_what_python_would_print()


def _log_what_python_would_print() -> None:
    def log_uncaught(_: object, error: BaseException | None, __: TracebackType | None) -> None:
        log.critical("An exception was not caught", exc_info=error)

    sys.excepthook = log_uncaught
    threading.excepthook = lambda failure: log_uncaught(None, failure.exc_value, None)
    sys.unraisablehook = lambda failure: log_uncaught(None, failure.exc_value, None)
    logging.captureWarnings(True)
    # Logging prints its own failures to standard error, which would now come back to it.
    logging.raiseExceptions = False
    sys.stderr = _StrayLines()
