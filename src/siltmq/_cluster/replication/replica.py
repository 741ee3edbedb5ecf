"""This node's part in one shard. It looks at the shard's record, and does what that calls for."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial

from siltmq._cluster.copying.custody import Custody
from siltmq._cluster.host import Host
from siltmq._cluster.local_shards import CATALOG_SHARD, FIRST_DATA_SHARD
from siltmq._cluster.membership.records import NOBODY, SHARDS, ShardRecord, key_of
from siltmq._cluster.membership.store import UnreachableError
from siltmq._cluster.replication.election import Candidate, candidacy, turn_of
from siltmq._cluster.replication.following import Following, Need
from siltmq._cluster.replication.leading import Leading
from siltmq._errors import DamageError, RefusedError

log = logging.getLogger(__name__)

_TURN_S = 0.15
# Nobody is writing to a new shard yet, so its preferred node may take its time over its copy.
# Otherwise it would be handed the shard a few seconds later, under the feet of the first clients.
_FIRST_TURN_S = 2.0
_PAUSE_S = 0.02
_MAX_PAUSE_S = 5.0
_ETCD_PAUSE_S = 0.25

Work = Callable[[], Coroutine[None, None, None]]


class Replica:
    def __init__(self, host: Host, shard_id: int, record: ShardRecord) -> None:
        self.id = shard_id
        self.custody = Custody(host, shard_id)
        self.leading: Leading | None = None
        self.following: Following | None = None
        self.is_gone = False
        """This node holds nothing of the shard any more."""
        self._host = host
        self._record = record
        self._key = key_of(SHARDS, shard_id)
        self._loop = asyncio.get_running_loop()
        self._work: asyncio.Task[None] | None = None
        self._swap: asyncio.Task[None] | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._is_stirred = self._is_stopped = False
        self._led_epoch = -1
        self._stuck_copy: int | None = None
        self._epoch_seen_s = self._loop.time()
        self._leaderless_s: float | None = None
        self._rests_until_s = 0.0
        self._setbacks = 0

    @property
    def is_idle(self) -> bool:
        shard = self.custody.shard
        return bool(shard and shard.committed.position >= shard.log.end)

    def stir(self) -> None:
        """Have it reviewed in the next turn."""
        if not self._is_stirred:
            self._is_stirred = True
            self._loop.call_soon(self.review)

    def review(self) -> None:
        self._is_stirred = False
        if self._is_stopped or self.is_gone:
            return
        host, custody, record = self._host, self.custody, self._refresh()
        is_hosted = not record.is_dropped and (
            host.node in record.hosts or self.id == CATALOG_SHARD
        )
        is_named = (record.leader, record.run) == (host.node, host.run)
        if self.leading and (not is_named or record.epoch != self.leading.epoch):
            self._end_roles()
        if not is_hosted or custody.is_offline:
            self._end_roles()
        if self._work:
            return
        if custody.is_offline:
            custody.forget()
        if not is_hosted:
            self._start(partial(self._leave, record))
            return
        if not self.leading and self._has_better_copy(record):
            self._end_roles()
            self._start(partial(custody.open, record))
        if not host.is_listening or self._work:
            return
        if is_named and not self.leading:
            self._take_office(record)
        if self.leading:
            self.leading.review(record)
        elif not is_named:
            self._stand_if_leaderless(record)
            self._follow(record)

    async def settle(self) -> None:
        """Wait for the slow work that is under way."""
        if self._work:
            await asyncio.wait([self._work])

    async def stop(self) -> None:
        """It leaves its shard open, with no role."""
        self._is_stopped = True
        self._end_roles()
        tasks = [task for task in (self._work, self._swap) if task]
        for each in filter(None, (*tasks, self._alarm)):
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _refresh(self) -> ShardRecord:
        record = self._host.registry.shards.get(self.id)
        if record is None:  # the others have finished dropping it
            record = replace(self._record, is_dropped=True)
        if record.epoch != self._record.epoch:
            self._epoch_seen_s, self._leaderless_s = self._loop.time(), None
            self._rests_until_s, self._setbacks, self._stuck_copy = 0, 0, None
        self._record = record
        return record

    def _has_better_copy(self, record: ShardRecord) -> bool:
        host, copy = self._host, self.custody.copy
        member = record.in_sync.get(host.node)
        if copy is None or member in (None, copy.id):
            return copy is None
        return any(each.id == member for each in host.copies.all_of(record, host.node))

    def _candidate(self) -> Candidate:
        host, shard = self._host, self.custody.shard
        if shard is None:
            return Candidate(host.node, host.run, None, False, False, -1, 0)
        return Candidate(
            host.node,
            host.run,
            shard.files.manifest.copy,
            shard.writable and not shard.is_damaged,
            shard.standing.is_doubtful,
            shard.state.epochs[-1][0] if shard.state.epochs else -1,
            shard.log.end,
        )

    def _take_office(self, record: ShardRecord) -> None:
        me, shard = self._candidate(), self.custody.shard
        is_new = record.epoch > max(self._led_epoch, me.last_epoch)
        if not (
            shard and is_new and me.may_lead(record) and (record.is_lossy or not me.is_doubtful)
        ):
            self._propose(
                replace(record, leader=NOBODY), self._host.registry.revision_of(self._key)
            )
            return
        self._end_roles()
        self._led_epoch, shard.standing.is_doubtful = record.epoch, False
        self._host.elections += 1
        log.info("Leading %s in epoch %d", record.name, record.epoch)
        self.leading = Leading(self._host, shard, record, self._propose, self.stir)
        self._host.on_change(self.id)

    def _stand_if_leaderless(self, record: ShardRecord) -> None:
        host, now_s = self._host, self._loop.time()
        leader = host.registry.present.get(record.leader)
        # A node that reaches too few to commit is the one that is cut off, and unseats nobody.
        is_alone = 1 + sum(node in host.peers.links for node in record.replicas) < record.floor
        is_led = (
            leader is not None
            and leader.run == record.run
            and (is_alone or not host.peers.has_failed(record.leader, self._epoch_seen_s))
        )
        # A node without a lease would be taken for dead as soon as it had won.
        if is_led or host.is_stopping or not host.is_present or host.node not in record.hosts:
            self._leaderless_s = None
            return
        self._leaderless_s = self._leaderless_s or now_s
        turn = turn_of(record, host.node, host.registry.present)
        due_s = self._leaderless_s + _TURN_S * turn
        if turn and not record.in_sync:
            due_s += _FIRST_TURN_S
        me = self._candidate()
        # A copy on a disk that is away may yet turn out to be the best.
        is_unsure = record.in_sync and host.shards.disks.failed and not me.is_member_of(record)
        if now_s < due_s:
            self._wake_at(due_s)
        elif not is_unsure and (wanted := candidacy(record, me, host.written_off(record))):
            self._propose(wanted, host.registry.revision_of(self._key))

    def _follow(self, record: ShardRecord) -> None:
        host, custody, following = self._host, self.custody, self.following
        shard, link = custody.shard, host.peers.links.get(record.leader)
        is_member = self._candidate().is_member_of(record)
        # A member's leader holds the producers back; nobody would for a copy that is catching up.
        is_full = bool(shard and shard.log.space.is_full and self.id >= FIRST_DATA_SHARD)
        is_starved = is_full and not is_member
        link = link if link and link.run == record.run else None
        if following and shard:
            is_same = (following.link, following.epoch) == (link, record.epoch) and not is_starved
            if is_same and following.was_damaged == shard.is_damaged and not following.need:
                self._go_on(following, record, is_member)
                return
            self._end_roles()
            if is_same:
                self._meet(following, record)
        if not link or self._work or self._is_resting():
            return
        if custody.copy and (shard is None or shard.lost_frames or is_starved):
            self._start(partial(custody.renew, record, link))
        elif shard and shard.writable and not shard.log.stall:
            if shard.ledger.epoch > record.epoch >= 0:
                report = f"{record.name} has a later epoch than etcd, which must have lost changes"
                shard.log.fail(report)
            else:
                self.following = Following(host, shard, link, record.epoch, self.stir)

    def _go_on(self, following: Following, record: ShardRecord, is_member: bool) -> None:
        custody = self.custody
        if following.has_caught_up and custody.shard:
            custody.shard.standing.is_doubtful, self._setbacks = False, 0
        me = self._candidate()
        following.may_lead = me.is_sound and not me.is_doubtful and self._host.wants_to_lead
        following.review()
        if is_member:
            self._stuck_copy = None
        elif custody.shard and custody.shard.adopted.is_stuck:
            # Only once, since the leader's manifest may list those objects too.
            if self._stuck_copy is None:
                self._stuck_copy = me.copy
            if self._stuck_copy == me.copy:
                following.end(Need.REBUILD)
        if following.is_served != (is_served := is_member and following.has_caught_up):
            following.is_served = is_served
            self._host.on_change(self.id)
        if is_served and len(self._host.copies.all_of(record, self._host.node)) > 1:
            self._start(partial(custody.discard, record, spares_open=True))

    def _meet(self, ended: Following, record: ShardRecord) -> None:
        custody = self.custody
        assert custody.shard
        if ended.need is Need.SEGMENT:
            self._start(custody.shard.rolling.prepare_segment)
        elif ended.need is Need.TRUNCATION:
            self._start(partial(custody.truncate, record, ended.position or 0))
        elif ended.need is Need.REBUILD:
            self._start(partial(custody.renew, record, ended.link))
        else:
            self._rest(1.0)

    async def _leave(self, record: ShardRecord) -> None:
        registry = self._host.registry
        if not record.is_dropped:
            # This node's records may be behind, and the copy a member again.
            await registry.refresh(self._key)
            if self._refresh() != record:
                return
        await self.custody.discard(record)
        if record.is_dropped:
            await registry.change_shard(self.id, lambda old: old.rid_of(self._host.node))
        self.is_gone = True
        self._host.on_change(self.id)

    def _end_roles(self) -> None:
        leading, following, self.leading, self.following = self.leading, self.following, None, None
        if leading:
            leading.end()
        if following:
            following.end(is_leaving=self._is_stopped)
        if (leading or following) and self.custody.shard:
            self.custody.shard.strand(True)
            self._host.on_change(self.id)

    def _start(self, work: Work) -> None:
        async def run() -> None:
            try:
                await work()
            except (OSError, DamageError, RefusedError, UnreachableError) as error:
                if self._setbacks & (self._setbacks + 1) == 0:
                    log.warning("The replica of %s has to wait: %s", self._record.name, error)
                self._rest(_MAX_PAUSE_S)
            except Exception:
                log.exception("The replica of %s failed, and will try again", self._record.name)
                self._rest(_MAX_PAUSE_S)
            finally:
                self._work = None
                self.stir()

        if not self._is_resting():
            self._work = asyncio.create_task(run())

    def _rest(self, longest_s: float) -> None:
        pause_s = min(longest_s, _PAUSE_S * 2 ** min(self._setbacks, 10))
        self._rests_until_s, self._setbacks = self._loop.time() + pause_s, self._setbacks + 1

    def _is_resting(self) -> bool:
        if is_resting := self._loop.time() < self._rests_until_s:
            self._wake_at(self._rests_until_s)
        return is_resting

    def _wake_at(self, time_s: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        # The loop's timers count whole milliseconds, and may fire that much early.
        self._alarm = self._loop.call_at(time_s + 0.001, self.stir)

    def _propose(self, record: ShardRecord, revision: int) -> None:
        async def swap() -> None:
            registry = self._host.registry
            try:
                async with self._host.swapping:
                    await registry.swap(self._key, revision, record.encode())
            except UnreachableError:
                pass  # the registry reports an outage
            try:
                if registry.revision_of(self._key) == revision:
                    await asyncio.sleep(_ETCD_PAUSE_S)
            finally:
                self._swap = None
                self.stir()

        self._swap = self._swap or asyncio.create_task(swap())
