"""Waits for a cluster's moves, and shows on standard error how they get on."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from rich.progress import TaskProgressColumn, TimeRemainingColumn

from siltmq._cli.client.remote import Remote
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.figures import spell_size
from siltmq._cli.terminal.progress import new_bar
from siltmq._cli.terminal.text import printable
from siltmq._figures import counted

STILL_MOVING = "The moves go on; `siltmq cluster status` shows them."

_POLL_S = 0.25
# A status costs the cluster more as it has more shards, so a slow one is asked for less often.
_REST_PER_ASKING = 4
_LINE_EVERY_S = 10
_STALLED_AFTER_S = 15


class Remaining(NamedTuple):
    shards: int
    size_bytes: int

    def __str__(self) -> str:
        return f"{counted(self.shards, 'shard')} to move, {spell_size(self.size_bytes)} to copy"


def await_moves(
    remote: Remote, drained: int | None, *, waits: bool, patience_s: float | None
) -> bool:
    """Whether all moves have ended, or with `drained` those off that node."""
    began_s = time.monotonic()
    display = MoveDisplay()
    try:
        while True:
            asked_s = time.monotonic()
            try:
                status = remote.get("cluster", {"shards": "notable"})
            except CommandError as error:
                raise CommandError(f"{error}. {STILL_MOVING}", error.status) from None
            remaining = remaining_in(status, drained)
            if not (remaining.shards and waits):
                return not remaining.shards
            now_s = time.monotonic()
            display.show(status, remaining, now_s)
            if patience_s is not None and now_s - began_s >= patience_s:
                raise CommandError(f"out of time, with {remaining}. {STILL_MOVING}")
            time.sleep(max(_POLL_S, _REST_PER_ASKING * (now_s - asked_s)))
    finally:
        display.close()


def remaining_in(status: Mapping[str, Any], drained: int | None) -> Remaining:
    if drained is None:
        return Remaining(status["totals"]["moving_shards"], status["totals"]["move_bytes_left"])
    node = next((each for each in status["nodes"] if each["id"] == drained), None)
    if node and not node["is_draining"]:
        raise CommandError(f"somebody has cancelled the drain of node {drained}")
    held = (each for each in status["shards"] if drained in each["replicas"])
    return Remaining(node["replicas"] if node else 0, sum(each["move_bytes_left"] for each in held))


class MoveDisplay:
    """A bar on a terminal, and elsewhere a line now and then."""

    def __init__(self) -> None:
        self._bar = new_bar(TaskProgressColumn(), TimeRemainingColumn())
        self._console = self._bar.console
        self._task = self._bar.add_task("")
        self._last: Remaining | None = None
        self._done_bytes = 0
        self._moved_s = self._printed_s = -math.inf
        self._told: set[str] = set()

    def show(self, status: Mapping[str, Any], remaining: Remaining, now_s: float) -> None:
        last, self._last = self._last, remaining
        if last is None or remaining.shards < last.shards or remaining.size_bytes < last.size_bytes:
            self._moved_s = now_s
        # What is left may also grow, as when a shard's new leader has it copied again.
        self._done_bytes += max(0, last.size_bytes - remaining.size_bytes) if last else 0
        total = self._done_bytes + remaining.size_bytes or None
        self._bar.update(
            self._task, description=str(remaining), completed=self._done_bytes, total=total
        )
        self._bar.start()
        if self._bar.disable and now_s - self._printed_s >= _LINE_EVERY_S:
            self._printed_s = now_s
            throttle = spell_size(status["throttle_bytes_per_s"])
            self._console.print(f"{remaining}, at up to {throttle}/s from each node")
        self._explain(status, is_stalled=now_s - self._moved_s >= _STALLED_AFTER_S)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def _explain(self, status: Mapping[str, Any], *, is_stalled: bool) -> None:
        """Each reason once, for as long as it lasts."""
        obstacles = Counter(each["obstacle"] for each in status["shards"] if each["obstacle"])
        reasons = {why: f"Stalled for {counted(n, 'shard')}: {why}" for why, n in obstacles.items()}
        if is_stalled and not reasons:
            problems = [f"node {n['id']}: {p}" for n in status["nodes"] for p in n["problems"]]
            throttle = spell_size(status["throttle_bytes_per_s"])
            for why in problems or [f"no node reports a problem; the throttle is {throttle}/s"]:
                reasons[why] = f"Stalled for {_STALLED_AFTER_S} s: {why}"
        for why, line in reasons.items():
            if why not in self._told:
                self._console.print(printable(line), style="yellow", soft_wrap=True)
        self._told = set(reasons)
