"""The command line: what to run, how long, and whether to publish it."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench.plan import SIDES, Plan, WireProtocol
from bench.workloads import NAMES, Workload, select
from tests.support import programs

_QUICK = {"repeats": 1, "seconds": 2, "warm_ups": 1, "disk_bytes": 2 * 10**9, "scale": 0.05}


@dataclass(frozen=True)
class Options:
    workloads: Sequence[Workload]
    plan: Plan
    names_some: bool
    publishes: bool
    continues: bool


def parse(arguments: Sequence[str]) -> Options:
    parser = _parser()
    given = parser.parse_intermixed_args(arguments)
    if unknown := set(given.workloads) - set(NAMES):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    for name in given.workloads:
        if not select([name], given.protocol, only_targets=given.targets):
            parser.error(f"--protocol or --targets leaves nothing of {name}")
    lengths = {name: getattr(given, name) for name in ("repeats", "seconds", "warm_ups")}
    lengths = {name: value for name, value in lengths.items() if value is not None}
    if any(value <= 0 for value in lengths.values()):
        parser.error("--repeats, --warm-ups and --seconds must be above 0")
    is_partial = given.only or given.quick or given.set
    if is_partial and (given.publish or given.continues):
        parser.error("only a run of both sides, at full size and with no --set, is published")

    sides = (given.only,) if given.only else SIDES
    plan = Plan(given.dir.resolve(), sides, siltmq_settings=tuple(given.set))
    names_some = bool(given.workloads or given.protocol or given.targets)
    return Options(
        select(given.workloads, given.protocol, only_targets=given.targets),
        replace(plan, **(_QUICK if given.quick else {}) | lengths),
        names_some,
        publishes=given.publish or given.continues or not (names_some or is_partial),
        continues=given.continues,
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure siltmq beside its peers. A full run rewrites the published results.",
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(NAMES)}; default all")
    add("--targets", action="store_true", help="only the comparisons that have a target")
    add(
        "--protocol",
        type=WireProtocol,
        choices=list(WireProtocol),
        help="only the workloads that speak it",
    )
    add("--publish", action="store_true", help="replace the chosen workloads' published rows")
    add(
        "--continue",
        action="store_true",
        dest="continues",
        help="run and publish what a failed or interrupted run has left undone",
    )
    add("--only", choices=SIDES, help="run one side")
    add("--quick", action="store_true", help="one short round, to see that it works")
    add("--repeats", type=int, help=f"rounds a side; default {Plan.repeats}")
    add("--seconds", type=float, help=f"length of a round; default {Plan.seconds}")
    add("--warm-ups", type=int, help=f"the most rounds before them; default {Plan.warm_ups}")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for siltmq")
    add("--dir", type=Path, default=programs.TOOLS_DIR, help="where the brokers keep their data")
    return parser
