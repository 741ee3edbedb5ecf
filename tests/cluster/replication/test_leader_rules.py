"""The rules of a leader and of elections, which need no loop, disk or network."""

from dataclasses import replace

import pytest

from siltmq._cluster.membership.records import ShardRecord
from siltmq._cluster.replication.divergence import common_end
from siltmq._cluster.replication.election import Candidate, candidacy
from siltmq._cluster.replication.leader_rules import Condition, LeaderRules, Urge

NODES = (1, 2, 3)
RECORD = ShardRecord(
    tag=1,
    sync=True,
    name="shard-2",
    target=NODES,
    replicas=NODES,
    in_sync={1: 11, 2: 22, 3: 33},
    leader=1,
    epoch=4,
)


def leader_at(end, record=RECORD):
    leader = LeaderRules(record, revision=1, start=10, now_s=0, max_lag_s=10)
    leader.grow(end, end, end, 0)
    for node in (2, 3):
        leader.follow(node, 11 * node, node, 0)
    return leader


def acknowledge(leader, node, position, now_s=0):
    leader.acknowledge(node, position, position, Condition.FIT, now_s)


def review(leader, now_s=0, urge=Urge.STAY):
    leader.review(now_s, NODES, urge, has_etcd=True)
    return leader.proposal and leader.proposal.record


def test_it_commits_what_every_member_has():
    leader = leader_at(100)
    acknowledge(leader, 2, 100)
    assert (leader.commit, leader.is_established) == (0, False)
    acknowledge(leader, 3, 60)
    assert (leader.commit, leader.is_established) == (60, True)


def test_it_waits_for_a_lost_member_until_etcd_has_taken_that_out():
    leader = leader_at(100)
    acknowledge(leader, 2, 100)
    leader.lose(3)
    proposed = review(leader)
    assert (proposed.in_sync, leader.commit) == ({1: 11, 2: 22}, 0)
    leader.observe(proposed, revision=2)
    assert leader.commit == 100


def test_it_waits_for_a_new_member_while_the_outcome_of_adding_it_is_unknown():
    leader = leader_at(100, replace(RECORD, in_sync={1: 11, 2: 22}))
    for node in (2, 3):
        acknowledge(leader, node, 100)
    assert review(leader).in_sync == RECORD.in_sync
    leader.lose(3)
    leader.grow(200, 200, 200, 1)
    acknowledge(leader, 2, 200)
    review(leader, 1)
    assert leader.commit == 100


def test_a_follower_that_keeps_up_with_a_busy_log_stays_though_it_is_never_level():
    leader = leader_at(100)
    for second in range(1, 30):
        leader.grow(end := 100 * (second + 1), end, end, second)
        acknowledge(leader, 2, end - 100, second)
        assert (review(leader, second) is None) == (second < 10)
    assert leader.proposal.record.in_sync == {1: 11, 2: 22}


def test_another_copy_on_a_members_node_counts_for_nothing_until_it_is_added():
    leader = leader_at(100)
    leader.follow(3, 999, 3, 0)
    for node in (2, 3):
        acknowledge(leader, node, 100)
    assert leader.commit == 0
    assert review(leader).in_sync == {1: 11, 2: 22, 3: 999}


def test_it_hands_over_only_when_all_that_it_took_is_committed():
    leader = leader_at(100)
    acknowledge(leader, 2, 100)
    acknowledge(leader, 3, 50)
    assert review(leader, urge=Urge.LEAVE) is None
    acknowledge(leader, 3, 100)
    proposed = review(leader, urge=Urge.LEAVE)
    assert (proposed.leader, proposed.epoch, set(proposed.in_sync)) == (2, 5, {2, 3})


CANDIDATE = Candidate(2, run=7, copy=22, is_sound=True, is_doubtful=False, last_epoch=4, end=100)


def test_a_member_stands_with_the_next_epoch_and_without_the_old_leader():
    won = candidacy(RECORD, CANDIDATE)
    assert (won.leader, won.run, won.epoch, set(won.in_sync)) == (2, 7, 5, {2, 3})


def test_the_longest_async_log_wins_unless_its_node_is_written_off():
    claims = {1: (4, 200), 3: (4, 90)}
    record, me = replace(RECORD, sync=False, claims=claims), CANDIDATE._replace(is_doubtful=True)
    assert candidacy(record, me) == replace(record, claims=claims | {2: (4, 100)})
    won = candidacy(record, me, written_off=[1])
    assert (won.leader, won.is_lossy) == (2, True)


@pytest.mark.parametrize("flaw", [{"copy": 999}, {"copy": None}, {"is_sound": False}, {"node": 4}])
def test_only_a_sound_member_stands(flaw):
    assert candidacy(RECORD, CANDIDATE._replace(**flaw)) is None


@pytest.mark.parametrize(
    ("theirs", "their_end", "common"),
    [
        ([(1, 0), (3, 50)], 80, 80),
        ([(1, 0), (3, 50)], 150, 100),
        ([(1, 0)], 70, 50),
        ([(1, 0), (2, 30)], 200, 30),
        ([(1, 0), (2, 60), (4, 90)], 200, 50),
        ([(2, 0)], 40, 0),
        ([], 0, 0),
    ],
)
def test_two_logs_part_where_their_last_common_epoch_first_ends(theirs, their_end, common):
    assert common_end([(1, 0), (3, 50), (5, 100)], 120, theirs, their_end) == common
