"""What a group's settings mean for its messages."""

import hashlib
import re
from typing import NamedTuple, Self

from siltmq._broker.access.names import beside, strip
from siltmq._broker.work.runs import Run
from siltmq._config.share import ShareSettings
from siltmq._config.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS
from siltmq._errors import ErrorCode, RefusedError

MAX_MESSAGES = 1000
"""In one call by receipt."""
MAX_LEASE_MS = 12 * HOUR_MS
MAX_DELAY_MS = 7 * DAY_MS

_ROCKETMQ_BACKOFFS_MS = (
    10 * SECOND_MS,
    30 * SECOND_MS,
    *(minutes * MINUTE_MS for minutes in (*range(1, 11), 20, 30, 60, 120)),
)
DEAD_LETTER_PREFIX = "dlq."
_MAX_NAME_CHARACTERS = 200


class RetryRule(NamedTuple):
    max_deliveries: int
    backoffs_ms: tuple[int, ...]


class Rules(NamedTuple):
    lease_ms: int
    max_leased: int
    is_ordered: bool
    reads_committed: bool
    for_members: RetryRule
    for_receipts: RetryRule
    """Unless the settings say otherwise, each kind of consumer gets what it is used to."""

    @classmethod
    def of(cls, settings: ShareSettings) -> Self:
        limit, backoffs_ms = settings.delivery_count_limit, settings.retry_backoff_ms
        has_limit = "share.delivery.count.limit" in settings.given
        has_backoffs = "share.retry.backoff.ms" in settings.given
        return cls(
            settings.record_lock_duration_ms,
            settings.partition_max_record_locks,
            settings.ordered,
            settings.isolation_level == "read_committed",
            RetryRule(limit, backoffs_ms),
            RetryRule(
                limit if has_limit else 1 + len(_ROCKETMQ_BACKOFFS_MS),
                backoffs_ms if has_backoffs else _ROCKETMQ_BACKOFFS_MS,
            ),
        )

    def delivery_limit(self, leased: Run) -> int:
        return self._retries(leased).max_deliveries

    def backoff_ms(self, leased: Run) -> int:
        backoffs_ms = self._retries(leased).backoffs_ms
        return backoffs_ms[min(leased.deliveries, len(backoffs_ms)) - 1]

    def _retries(self, leased: Run) -> RetryRule:
        return self.for_receipts if leased.token else self.for_members


def dead_letter_topic(group: str, settings: ShareSettings) -> str:
    return beside(group, settings.dead_letter_topic or _default_dead_letter_topic(strip(group)))


def _default_dead_letter_topic(group: str) -> str:
    legal = re.sub(r"[^a-zA-Z0-9._-]", "-", group)[:_MAX_NAME_CHARACTERS]
    if legal != group:
        legal += "-" + hashlib.sha256(group.encode()).hexdigest()[:8]
    return DEAD_LETTER_PREFIX + legal


def check_range(what: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not least <= value <= most:
        raise RefusedError(ErrorCode.INVALID_REQUEST, f"{what} must be from {least} to {most:,}")
