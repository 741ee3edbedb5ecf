"""Leads one shard for one epoch: does what `LeaderRules` decides, and feeds the followers."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from siltmq._cluster.copying.lending import Loan
from siltmq._cluster.host import Host
from siltmq._cluster.links.link import Link
from siltmq._cluster.links.messages import Ack, Decision, Follow, Unfollow, Verdict
from siltmq._cluster.local_shards import CATALOG_SHARD, FIRST_DATA_SHARD
from siltmq._cluster.membership.records import SHARDS, ShardRecord, key_of
from siltmq._cluster.replication.divergence import common_end
from siltmq._cluster.replication.feed import Feed
from siltmq._cluster.replication.leader_rules import Condition, LeaderRules, Urge
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.positions import segment_of
from siltmq._storage.shard import Shard
from siltmq._storage.standing import NOT_HELD

log = logging.getLogger(__name__)

Propose = Callable[[ShardRecord, int], None]


class Leading:
    def __init__(
        self,
        host: Host,
        shard: Shard,
        record: ShardRecord,
        propose: Propose,
        stir: Callable[[], None],
    ) -> None:
        """`stir` has `review` called soon."""
        self.epoch = record.epoch
        self.feeds: dict[int, Feed] = {}
        self.loans: dict[int, Loan] = {}
        self._host = host
        self._shard = shard
        self._propose = propose
        self._stir = stir
        self._key = key_of(SHARDS, shard.id)
        self._now_s = asyncio.get_running_loop().time
        self._on_commit = host.on_commit.get(shard.id)
        inherited = shard.standing.held_from, self._now_s()
        self._last_seen = dict.fromkeys(set(record.hosts) - {host.node}, inherited)
        """Where each follower without a feed stood, and when."""

        shard.standing.is_leader = True
        try:
            shard.begin_epoch(record.epoch)
        except RefusedError:  # the only replica still serves reads
            shard.ledger.epoch = record.epoch
        lag_s = host.settings.replica_lag_time_max_ms / 1000
        revision = host.registry.revision_of(self._key)
        start = shard.log.end if shard.writable else shard.durable.position
        self.rules = LeaderRules(record, revision, start, self._now_s(), lag_s)
        shard.on_progress = self._note_progress
        self._note_progress()

    def end(self) -> None:
        self._shard.on_progress = lambda: None
        for node in list(self.feeds):
            self.lose(node)
        self._shard.step_down()

    def review(self, record: ShardRecord) -> None:
        host, rules, shard = self._host, self.rules, self._shard
        shard.flush()
        before = rules.record
        rules.observe(record, host.registry.revision_of(self._key))
        if before.in_sync != rules.record.in_sync:
            members = ", ".join(map(str, sorted(rules.record.in_sync))) or "none"
            log.info("The in-sync nodes of %s are %s", record.name, members)
        for node in [*self.feeds, *self.loans]:
            if node not in record.hosts and shard.id != CATALOG_SHARD:
                self.lose(node)
        for node in rules.followers.keys() - self.feeds.keys() - rules.record.in_sync.keys():
            rules.lose(node)  # it may have thrown its copy away, so that must not join the set
        is_cut_off = host.registry.outage is not None
        rules.review(self._now_s(), host.registry.present, self.urge(), has_etcd=not is_cut_off)
        if rules.proposal:
            self._propose(*rules.proposal)
        standing = shard.standing
        standing.in_sync = len(rules.live)
        if rules.handover_ends_s is not None or record.is_lossy:
            standing.refusal = ErrorCode.NOT_LEADER_OR_FOLLOWER
        elif rules.any_member_is(Condition.FULL):
            standing.refusal = ErrorCode.KAFKA_STORAGE_ERROR
        else:
            standing.refusal = ErrorCode.NONE
        standing.released_before = max(standing.released_before, rules.released_before)
        self._commit()
        if rules.lacks_replicas and not standing.is_stranded:
            log.warning("%s commits nothing until more of its replicas are in sync", record.name)
        shard.strand(rules.lacks_replicas)
        self._hold(record)

    def urge(self) -> Urge:
        host, shard = self._host, self._shard
        is_unsound = not shard.writable or shard.is_damaged or self.rules.is_hanging(self._now_s())
        if is_unsound or not host.wants_to_lead:
            return Urge.LEAVE
        if host.settings.auto_leader_rebalance_enable and not self.loans:
            return Urge.IF_NOT_PREFERRED
        return Urge.STAY

    def takes(self, node: int, epoch: int) -> bool:
        is_host = node in self.rules.record.hosts or self._shard.id == CATALOG_SHARD
        return is_host and epoch == self.epoch

    def follow(self, link: Link, request: Follow) -> None:
        shard, node = self._shard, link.node
        self._drop_feed(node)
        self.loans.pop(node, None)
        position = common_end(shard.state.epochs, shard.log.end, request.epochs, request.end)
        is_kept = segment_of(position) in (segment_of(shard.log.end), *shard.state.seals)
        if (
            position < request.snapshot
            or not is_kept
            or (request.is_damaged and not shard.is_damaged)
        ):
            link.send(Verdict(shard.id, request.ticket, Decision.REBUILD))
            self.lose(node)
        elif position < request.end:
            link.send(Verdict(shard.id, request.ticket, Decision.TRUNCATE, position))
        else:
            link.send(Verdict(shard.id, request.ticket, Decision.FOLLOW, shard.log.end))
            feed = Feed(shard, link, request.ticket, position, partial(self.lose, node))
            if node not in self.rules.record.replicas and shard.id != CATALOG_SHARD:
                feed.throttle_backlog(self._host.throttle)
            known = self._host.registry.nodes.get(node)
            feed.has_readers = shard.id < FIRST_DATA_SHARD or known is None or bool(known.rack)
            self.feeds[node] = feed
            self.rules.follow(node, request.copy, link.run, self._now_s())
            self._hold(self.rules.record)
            feed.wake()

    def acknowledge(self, link: Link, ack: Ack) -> None:
        feed, rules = self.feeds.get(link.node), self.rules
        if feed is None or feed.link is not link or feed.ticket != ack.ticket:
            return
        progress = rules.followers[link.node]
        is_news = ack.condition != progress.condition or (
            link.node not in rules.live and link.node in rules.record.hosts
        )
        feed.acknowledge(ack.durable)
        rules.acknowledge(link.node, ack.durable, ack.synced, ack.condition, self._now_s())
        self._commit()
        if is_news:
            self._stir()

    def unfollow(self, link: Link, request: Unfollow) -> None:
        feed = self.feeds.get(link.node)
        if feed and feed.link is link and feed.ticket == request.ticket:
            self._drop_feed(link.node)
            if request.is_leaving:
                self.lose(link.node)

    def hang_up(self, link: Link) -> None:
        feed = self.feeds.get(link.node)
        has_newer_link = feed is not None and feed.link is not link
        if link.node in self.rules.followers and not has_newer_link:
            self.lose(link.node)

    def lose(self, node: int, decision: Decision = Decision.LATER) -> None:
        self._drop_feed(node, decision)
        self.loans.pop(node, None)
        self.rules.lose(node)
        self._stir()

    def lend(self, node: int, *, anew: bool = False) -> Loan:
        """To a follower that copies the shard's files. With `anew`, the log from here is held."""
        if node not in self.loans and not anew:
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "the copying was interrupted")
        if anew:
            self.loans.setdefault(node, Loan(self._shard, self._host.throttle))
            self._last_seen[node] = self._shard.log.end, self._now_s()
            self._hold(self.rules.record)
        return self.loans[node]

    def lags(self) -> dict[int, int]:
        """The bytes that each other node has yet to get, as far as that is known."""
        shard = self._shard
        lags = {node: shard.bytes_since(at) for node, (at, _) in self._last_seen.items()}
        lags |= {node: loan.bytes_left() for node, loan in self.loans.items()}
        return lags | {node: shard.bytes_since(f.acknowledged) for node, f in self.feeds.items()}

    def _note_progress(self) -> None:
        shard, log = self._shard, self._shard.log
        self.rules.grow(log.end, shard.durable.position, log.synced.position, self._now_s())
        self._commit()
        if not shard.writable:
            self._stir()

    def _commit(self) -> None:
        shard, rules = self._shard, self.rules
        shard.log.vouch_limit = min(rules.vouch_limit, shard.standing.cut_at)
        if rules.commit > shard.committed.position:
            shard.commit(rules.commit)
            if self._on_commit:
                self._on_commit()
            if rules.handover_ends_s is not None:
                self._stir()
        if rules.is_established and not shard.standing.is_established:
            shard.standing.is_established = True
            self._stir()
            if self._on_commit:
                self._on_commit()
        for feed in self.feeds.values():
            feed.wake()

    def _hold(self, record: ShardRecord) -> None:
        shard, settings = self._shard, self._host.settings
        oldest_s = self._now_s() - settings.replica_hold_ms / 1000
        positions = [feed.acknowledged for feed in self.feeds.values()]
        positions += [
            position
            for node, (position, seen_s) in self._last_seen.items()
            if node not in self.feeds
            and (node in self.loans or (node in record.hosts and seen_s > oldest_s))
        ]
        limit = 0 if shard.log.space.is_full else settings.replica_hold_bytes
        held = [each for each in positions if shard.bytes_since(each) <= limit]
        shard.hold(min(held, default=NOT_HELD))

    def _drop_feed(self, node: int, decision: Decision = Decision.LATER) -> None:
        """Its follower is always told, since it would wait for frames for ever."""
        if feed := self.feeds.pop(node, None):
            feed.close()
            feed.link.send(Verdict(self._shard.id, feed.ticket, decision))
            self._last_seen[node] = feed.acknowledged, self._now_s()
