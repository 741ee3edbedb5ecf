"""What is wrong with a tier, and when to try it again."""

import logging

from siltmq._storage.files.manifest import Tier

log = logging.getLogger(__name__)

_MAX_REST_MS = 60_000
# A shorter outage must not get a broker restarted whose hot traffic is fine.
_PATIENCE_MS = 15 * 60_000


class Health:
    def __init__(self, tier: Tier) -> None:
        self.misplaced = ""
        """Why the tier's copies are not where the settings say. Nothing moves to it meanwhile."""
        self._tier = tier
        self._failure = ""
        self._failing_since_ms = self._failed_ms = 0

    @property
    def is_good(self) -> bool:
        return not (self.misplaced or self._failure)

    def is_resting(self, now_ms: int) -> bool:
        rest_ms = min((self._failed_ms - self._failing_since_ms) // 2, _MAX_REST_MS)
        return bool(self._failure) and self._failed_ms <= now_ms < self._failed_ms + rest_ms

    def problems(self) -> list[str]:
        lasts = self._failure and self._failed_ms - self._failing_since_ms >= _PATIENCE_MS
        found = self.misplaced, f"the {self._tier} tier fails: {self._failure}" if lasts else ""
        return [problem for problem in found if problem]

    def note_misplaced(self, why: str) -> None:
        if why and why != self.misplaced:
            log.error("%s", why)
        self.misplaced = why

    def note_failure(self, error: OSError, now_ms: int) -> None:
        if not self._failure:
            self._failing_since_ms = now_ms
        self._failure, self._failed_ms = str(error), now_ms
        log.warning("The %s tier fails, and data stays where it is: %s", self._tier, error)

    def note_success(self) -> None:
        if self._failure:
            log.warning("The %s tier works again", self._tier)
        self._failure = ""
