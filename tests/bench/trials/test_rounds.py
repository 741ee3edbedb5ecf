from pathlib import Path

from bench.plan import Plan
from bench.trials.rounds import take_turns


def test_the_peer_warms_up_first_and_past_a_calm_first_round_and_then_sides_alternate():
    compiling = {"theirs": [0.01, 0.3, 0.04, 0, 0], "ours": [0, 0, 0]}
    rounds = take_turns(
        Plan(Path(), repeats=2), lambda side, _: {"compiling": compiling[side].pop(0)}
    )
    assert [(each.side, each.warm_up) for each in rounds] == [
        *[("theirs", True)] * 3,
        ("ours", True),
        *[("ours", False), ("theirs", False)] * 2,
    ]
