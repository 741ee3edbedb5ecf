"""Follows one leader over one link: adds its frames to the local log, and says how far it is."""

import asyncio
import itertools
from collections.abc import Callable
from enum import Enum, auto

from siltmq._cluster.host import Host
from siltmq._cluster.links.link import Link
from siltmq._cluster.links.messages import Ack, Decision, Follow, Frames, Unfollow, Verdict
from siltmq._cluster.local_shards import FIRST_DATA_SHARD
from siltmq._cluster.replication.leader_rules import Condition
from siltmq._errors import RefusedError, StartupError
from siltmq._storage.log.frames import FrameKind, UnsoundFrameError, sound_frames
from siltmq._storage.shard import Shard

_EPOCHS_TOLD = 256
_COMMIT_PATIENCE_S = 3.0
_tickets = itertools.count()


class Need(Enum):
    """What has to happen before the shard can follow again."""

    PAUSE = auto()
    SEGMENT = auto()
    TRUNCATION = auto()
    REBUILD = auto()


class Following:
    def __init__(
        self, host: Host, shard: Shard, link: Link, epoch: int, stir: Callable[[], None]
    ) -> None:
        """`stir` has the owner look at it soon."""
        self.link = link
        self.epoch = epoch
        self.need: Need | None = None
        """Once it has ended."""
        self.position: int | None = None
        """The leader's end when it accepted, or where to truncate."""
        self.was_damaged = shard.is_damaged
        self.may_lead = False
        self.is_served = False
        """Readers in this node's rack are."""
        self._host = host
        self._shard = shard
        self._stir = stir
        self._ticket = next(_tickets)
        self._now_s = asyncio.get_running_loop().time
        self._on_commit = host.on_commit.get(shard.id)
        self._leaders_commit = 0
        self._moved_s = self._now_s()
        self._told: tuple[int, int, int] | None = None
        self._condition = 0
        manifest, epochs = shard.files.manifest, tuple(shard.state.epochs[-_EPOCHS_TOLD:])
        ours = manifest.copy, shard.log.end, epochs, manifest.snapshot, self.was_damaged
        link.send(Follow(shard.id, self._ticket, epoch, *ours))

    @property
    def has_caught_up(self) -> bool:
        """It has all that the leader had when it was accepted."""
        is_fed = self.need is None and self.position is not None
        return is_fed and self._shard.durable.position >= (self.position or 0)

    @property
    def is_current(self) -> bool:
        """And that is known to be committed."""
        return self.has_caught_up and self._shard.committed.position >= (self.position or 0)

    def end(self, need: Need = Need.PAUSE, *, is_leaving: bool = False) -> None:
        if self.need is None:
            self.need, self._shard.on_progress = need, lambda: None
            self.link.send(Unfollow(self._shard.id, self._ticket, is_leaving))
            self._stir()

    def review(self) -> None:
        shard = self._shard
        if self.need is None and self.position is not None:
            self._review_condition()
            self._report()
        if shard.committed.position >= shard.log.end:
            self._moved_s = self._now_s()
        shard.strand(self._now_s() - self._moved_s > _COMMIT_PATIENCE_S)

    def hear(self, verdict: Verdict) -> None:
        if verdict.ticket != self._ticket or self.need:
            return
        self.position = verdict.position
        if verdict.decision == Decision.FOLLOW:
            self._shard.on_progress = self._report
            self._shard.log.request_sync()
            self.review()
            self._stir()
        elif verdict.decision == Decision.TRUNCATE:
            self.end(Need.TRUNCATION)
        else:
            self.end(Need.REBUILD if verdict.decision == Decision.REBUILD else Need.PAUSE)

    def take(self, message: Frames, data: memoryview) -> None:
        if message.ticket != self._ticket or self.need:
            return
        shard, had_caught_up = self._shard, self.has_caught_up
        self._leaders_commit = message.commit
        shard.hold(message.held_from)
        shard.on_progress = lambda: None  # the acknowledgement must tell of a full disk
        need = self._copy(data) if data else None
        shard.on_progress = self._report
        if not shard.log.space.admits_producers():  # by the next review, the reserve may be gone
            self._review_condition()
        self._report()
        if need:
            self.end(need)
        elif not had_caught_up:
            self._stir()

    def _copy(self, data: memoryview) -> Need | None:
        shard, need = self._shard, None
        try:
            frames = sound_frames(data, shard.files.manifest.tag, shard.log.end)
            if not frames or frames[-1].end - shard.log.end != len(data):
                return Need.PAUSE
            if frames[-1].header.kind == FrameKind.SEAL and not shard.rolling.has_next_segment():
                data, need = data[: -frames.pop().header.size], Need.SEGMENT
            if frames:
                shard.copy(frames, data)
        except StartupError as newer:
            shard.log.fail(f"its leader is newer: {newer}")
            return Need.PAUSE
        except (UnsoundFrameError, RefusedError):
            return Need.PAUSE
        return Need.PAUSE if shard.log.stall else need

    def _review_condition(self) -> None:
        is_full = self._shard.log.space.is_full and self._shard.id >= FIRST_DATA_SHARD
        self._condition = (
            Condition.FIT * self.may_lead
            | Condition.FULL * is_full
            | Condition.STOPPING * self._host.is_stopping
        )

    def _report(self) -> None:
        shard = self._shard
        if not shard.writable:
            self.end(is_leaving=True)
            return
        commit = min(self._leaders_commit, shard.log.readable_end)
        if commit > shard.committed.position:
            shard.commit(commit)
            self._moved_s = self._now_s()
            if self._on_commit:
                self._on_commit()
        # The leader may delete an object as soon as the frame that retires it is acknowledged.
        condition = self._condition | Condition.USES_RETIRED * shard.adopted.uses_retired
        news = shard.durable.position, shard.log.synced.position, condition
        if news != self._told:
            self._told = news
            self.link.send(Ack(shard.id, self._ticket, *news))
