"""The status and the progress, for clusters that are too large or too odd to start."""

from dataclasses import asdict

import pytest

from siltmq._broker.clustered.status import ClusterStatus, NodeStatus, ShardStatus, Totals
from siltmq._cli.commands.cluster.moves import MoveDisplay, Remaining, await_moves
from siltmq._cli.commands.cluster.view import print_status
from siltmq._cli.status import CommandError

ODD = "[bold]:smile:[/]\x1b[2J\n"
SPELLED = r"[bold]:smile:[/]\x1b[2J\n"


def shard(number, **changes):
    fields = {
        "name": f"orders-{number}",
        "leader": 1,
        "is_offline": False,
        "is_moving": True,
        "obstacle": None,
    }
    return ShardStatus(
        id=number,
        flush_mode="sync",
        partitions=1,
        epoch=0,
        replicas=[1],
        in_sync=[1],
        target=[2],
        is_under_replicated=False,
        size_bytes=1000,
        lag_bytes={2: 1000},
        move_bytes_left=1000,
        **fields | changes,
    )


def status_of(shards, text="plain", problems=(), is_draining=False):
    node = NodeStatus(
        id=1,
        address=text,
        rack=text,
        state="up",
        is_draining=is_draining,
        replicas=len(shards),
        leaders=len(shards),
        lag_bytes=0,
        problems=list(problems),
    )
    offline = sum(each.is_offline for each in shards)
    totals = Totals(
        shards=len(shards),
        offline_shards=offline,
        offline_partitions=offline,
        under_replicated_shards=0,
        under_replicated_partitions=0,
        moving_shards=len(shards),
        move_bytes_left=1000 * len(shards),
    )
    fields = {"node": 1, "etcd_error": None, "throttle_bytes_per_s": 5000, "totals": totals}
    return asdict(ClusterStatus(cluster_id=text, nodes=[node], shards=shards, **fields))


class Unchanging:
    def __init__(self, status):
        self.get = lambda path, parameters: status


@pytest.fixture(autouse=True)
def no_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


def test_of_thousands_of_shards_only_the_most_urgent_are_listed(capsys):
    status = status_of([*map(shard, range(2999)), shard(2999, leader=None, is_offline=True)])
    print_status(status, all_shards=False)
    lines = capsys.readouterr().out.splitlines()
    assert "Moving: 3,000 shards, with 3 MB to copy at up to 5 KB/s from each node." in lines
    assert len(lines) < 30
    assert lines[-21].startswith("orders-2999 ")
    assert lines[-1] == "and 2,980 more; --shards lists all"

    print_status(status, all_shards=True)
    assert capsys.readouterr().out.count("moving to 2\n") == 3000


def test_names_stay_text(capsys):
    status = status_of([shard(2, name=ODD, obstacle=ODD)], ODD, [ODD])
    print_status(status, all_shards=True)
    MoveDisplay().show(status, Remaining(1, 1000), 0)
    out, err = capsys.readouterr()
    assert (out.count(SPELLED), err.count(SPELLED)) == (6, 1)


def test_without_a_terminal_progress_is_a_line_now_and_then(capsys):
    display, status = MoveDisplay(), status_of([shard(2)])
    for second in range(25):
        display.show(status, Remaining(1, 30_000 - 1000 * second), second)
    display.close()
    assert capsys.readouterr().err.splitlines() == [
        f"1 shard to move, {size} KB to copy, at up to 5 KB/s from each node"
        for size in (30, 20, 10)
    ]


@pytest.mark.parametrize(
    ("problems", "reason"),
    [
        (["the disk of /data is full"], "node 1: the disk of /data is full"),
        ([], "no node reports a problem; the throttle is 5 KB/s"),
    ],
)
def test_a_move_that_makes_no_progress_says_once_what_is_known(capsys, problems, reason):
    display = MoveDisplay()
    for second in range(40):
        display.show(status_of([shard(2)], problems=problems), Remaining(1, 1000), second)
    stalls = [line for line in capsys.readouterr().err.splitlines() if "Stalled" in line]
    assert stalls == [f"Stalled for 15 s: {reason}"]


@pytest.mark.parametrize(
    ("is_draining", "words"),
    [(True, "out of time, with 1 shard to move"), (False, "somebody has cancelled the drain")],
)
def test_the_wait_ends_when_time_is_up_or_the_drain_is_cancelled(is_draining, words):
    remote = Unchanging(status_of([shard(2)], is_draining=is_draining))
    with pytest.raises(CommandError, match=words):
        await_moves(remote, 1, waits=True, patience_s=0)
