"""The real replication and storage code, through seeded schedules of faults."""

import os

import pytest

from siltmq._cluster.replication import leading
from siltmq._cluster.replication.leader_rules import LeaderRules
from siltmq._errors import DamageError
from siltmq._storage.shard import Shard
from tests.simulation.cluster.schedule import run
from tests.support.simulated_disk import SimulatedDisk

SCHEDULES = int(os.environ.get("SIMULATION_SCHEDULES", "18"))


@pytest.mark.parametrize("seed", range(SCHEDULES))
def test_every_promise_survives_and_the_cluster_heals(seed):
    run(seed)


@pytest.mark.parametrize("seed", range(SCHEDULES // 3))
def test_transactions_are_all_or_nothing_and_their_offsets_exact(seed):
    run(seed, transactions=True)


def test_a_seed_decides_all_that_happens():
    assert run(3) == run(3)


def assert_caught(fault, topic):
    def try_many():
        for seed in range(40):
            run(seed, only=[fault], topics=[topic])

    with pytest.raises((AssertionError, DamageError), match=r"has lost|differ|is damaged"):
        try_many()


def test_it_catches_a_leader_that_is_not_fenced_by_etcd(monkeypatch):
    review = LeaderRules.review

    def take_the_proposal_for_granted(leader, *arguments, **keywords):
        review(leader, *arguments, **keywords)
        if leader.proposal and len(leader.proposal.record.in_sync) < len(leader.record.in_sync):
            leader.record = leader.proposal.record
            review(leader, *arguments, **keywords)

    monkeypatch.setattr(LeaderRules, "review", take_the_proposal_for_granted)
    assert_caught("isolate", "pairs")


def test_it_catches_a_follower_that_keeps_the_tail_of_an_old_epoch(monkeypatch):
    monkeypatch.setattr(leading, "common_end", lambda _, ours, __, theirs: min(ours, theirs))
    assert_caught("isolate", "orders")


def test_it_catches_a_follower_that_does_not_sync(monkeypatch):
    copy, begin_epoch, sync, followed = Shard.copy, Shard.begin_epoch, SimulatedDisk.sync, set()

    def note_following(shard, *arguments):
        followed.add((shard.files.disk, shard.files.directory))
        copy(shard, *arguments)

    def note_leading(shard, epoch):
        followed.discard((shard.files.disk, shard.files.directory))
        begin_epoch(shard, epoch)

    def sync_all_but_copied_messages(disk, path, node):
        is_skipped = (disk, path.parent) in followed and path.match("shard-*/*.log")
        return sync(disk, path, disk._root if is_skipped else node)

    monkeypatch.setattr(Shard, "copy", note_following)
    monkeypatch.setattr(Shard, "begin_epoch", note_leading)
    monkeypatch.setattr(SimulatedDisk, "sync", sync_all_but_copied_messages)
    assert_caught("cut_all_power", "orders")
