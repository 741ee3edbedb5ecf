"""How long a message waits, by its level or its properties."""

import re
from collections.abc import Mapping

from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq.message import Hold

PROPERTIES = frozenset(
    {"DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS", "__STARTDELIVERTIME"}
)

_NUMBER = re.compile(r"[-+]?[0-9]{1,18}")
_SHOWN_CHARACTERS = 40


def level_delay_ms(settings: Settings, level: int) -> int:
    """A level above the last counts as the last, and one below 1 as none."""
    levels = settings.rocketmq_delay_levels
    return levels[min(level, len(levels)) - 1] if level > 0 else 0


def delay_of(settings: Settings, properties: Mapping[str, str], now_ms: int) -> Hold | None:
    """As in RocketMQ, the first of these counts. None if the message need not wait."""
    if (level := number_in(properties, "DELAY") or 0) > 0:
        delay_ms = level_delay_ms(settings, level)
    elif (seconds := number_in(properties, "TIMER_DELAY_SEC")) is not None:
        delay_ms = 1000 * seconds
    elif (milliseconds := number_in(properties, "TIMER_DELAY_MS")) is not None:
        delay_ms = milliseconds
    else:
        at_ms = number_in(properties, "TIMER_DELIVER_MS")
        at_ms = number_in(properties, "__STARTDELIVERTIME") if at_ms is None else at_ms
        return Hold(deliver_at_ms=at_ms) if at_ms and at_ms > now_ms else None
    return Hold(delay_ms=delay_ms) if delay_ms > 0 else None


def number_in(properties: Mapping[str, str], name: str) -> int | None:
    """Raises RefusedError, since a message must not come at once for a mistake in its time."""
    if not (text := properties.get(name)):
        return None
    if not _NUMBER.fullmatch(text):
        why = f"the property {name} must be a whole number, not {text[:_SHOWN_CHARACTERS]!r}"
        raise RefusedError(ErrorCode.INVALID_RECORD, why)
    return int(text)
