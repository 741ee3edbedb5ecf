"""Measure siltmq beside its peers. A full run rewrites results.json and docs/benchmarks.md."""

import argparse
import os
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench import jvm, publishing, report
from bench.memory_cap import NoCapError, memory_cap
from bench.pinned import BROKER_CORE, CLIENT_CORE, BenchError
from bench.plan import SIDES, Plan, Side, WireProtocol
from bench.stopwatch import Sample
from bench.workloads import CAP_BYTES, WORKLOADS, Workload, select
from tests.support import programs
from tests.support.loopback_network import LoopbackNetwork


def main() -> None:
    options = _parse_options()
    plan = _plan(options)
    chosen = _runnable(select(options.workloads, options.protocol), is_named=_names_some(options))
    _check_machine(plan, chosen)
    os.sched_setaffinity(0, {CLIENT_CORE})  # this process is the raw client
    results = []
    for workload in chosen:
        with _set_up_for(workload.protocol, plan) as its_plan:
            fresh = _run(workload, its_plan)
        results += fresh
        if options.publish:  # at once, so that a later failure costs only its own figures
            publishing.publish(fresh, plan)
    print(report.table(results))
    if options.publish:
        print(f"\nWrote {publishing.RESULTS_FILE} and {publishing.DOCS_PAGE}.")


def _parse_options() -> argparse.Namespace:
    names = {workload.name: None for workload in WORKLOADS}
    names |= {each.name: None for workload in WORKLOADS for each in workload.comparisons}
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(names)}; default all")
    add(
        "--protocol",
        type=WireProtocol,
        choices=list(WireProtocol),
        help="only the workloads that this client drives",
    )
    add("--publish", action="store_true", help="replace the named workloads' published rows")
    add("--only", choices=SIDES, help="run one side")
    add("--quick", action="store_true", help="one short round, to see that it works")
    add("--repeats", type=int, help=f"rounds a side; default {Plan.repeats}")
    add("--seconds", type=float, help=f"length of a round; default {Plan.seconds}")
    add(
        "--warm-ups",
        type=int,
        help=f"the most unmeasured rounds before them; default {Plan.warm_ups}",
    )
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for siltmq")
    add("--dir", type=Path, default=programs.TOOLS_DIR, help="where the brokers keep their data")
    options = parser.parse_intermixed_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    for name in options.workloads:
        if not select([name], options.protocol):
            parser.error(f"{options.protocol}'s client doesn't drive {name}")
    if any(value <= 0 for value in _lengths(options).values()):
        parser.error("--repeats, --warm-ups and --seconds must be above 0")
    partial = options.only or options.quick or options.set
    if options.publish and partial:
        parser.error("--publish needs both sides, at full size and with no --set")
    options.publish |= not (_names_some(options) or partial)
    return options


def _names_some(options: argparse.Namespace) -> bool:
    return bool(options.workloads or options.protocol)


def _lengths(options: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(options, name) for name in ("repeats", "seconds", "warm_ups")}
    return {name: value for name, value in given.items() if value is not None}


def _plan(options: argparse.Namespace) -> Plan:
    sides = (options.only,) if options.only else SIDES
    plan = Plan(options.dir.resolve(), sides, siltmq_settings=tuple(options.set))
    if options.quick:
        plan = replace(plan, repeats=1, seconds=2, warm_ups=1, disk_bytes=2 * 10**9, scale=0.05)
    return replace(plan, **_lengths(options))


def _runnable(chosen: Sequence[Workload], *, is_named: bool) -> list[Workload]:
    """Leave out those that need rights which this process lacks, unless they were asked for."""
    runnable = []
    for workload in chosen:
        try:
            with ExitStack() as stack:
                if workload.capped:
                    stack.enter_context(memory_cap(CAP_BYTES))
                if workload.protocol is WireProtocol.ROCKETMQ:
                    stack.enter_context(LoopbackNetwork())
            runnable.append(workload)
        except (NoCapError, programs.UnavailableError) as error:
            if is_named:
                raise
            print(f"bench: leaving out {_title(workload)}: {error}", file=sys.stderr)
    return runnable


@contextmanager
def _set_up_for(protocol: WireProtocol, plan: Plan) -> Iterator[Plan]:
    """RocketMQ needs a network of its own. siltmq and the client join it, to be on equal terms."""
    if protocol is WireProtocol.KAFKA:
        yield plan
        return
    # Maven can't be reached from inside.
    jvm.classpath(protocol)
    programs.rocketmq_classpath(programs.ROCKETMQ_5_SERVER)
    with LoopbackNetwork() as network, network.entered():
        yield replace(plan, protocol=protocol, network=network)


def _title(workload: Workload) -> str:
    peers = dict.fromkeys(each.peer for each in workload.comparisons)
    return f"{workload.name}, beside {' and '.join(peers)}"


def _check_machine(plan: Plan, chosen: Sequence[Workload]) -> None:
    if BROKER_CORE == CLIENT_CORE:
        raise BenchError("needs two cores: one for the broker and one for the client")
    plan.directory.mkdir(parents=True, exist_ok=True)
    needed_bytes = max(workload.disk_bytes for workload in chosen) * plan.scale
    if shutil.disk_usage(plan.directory).free < needed_bytes:
        raise BenchError(f"needs {needed_bytes / 1e9:.0f} GB free in {plan.directory}; see --dir")


def _run(workload: Workload, plan: Plan) -> list[report.Result]:
    comparisons = workload.comparisons
    print(_title(workload), file=sys.stderr)
    start = time.monotonic()
    sides = dict.fromkeys(getattr(each, side) for side in plan.sides for each in comparisons)
    metrics = dict.fromkeys(metric for each in comparisons for metric in each.metrics)
    samples: dict[Side, list[Sample]] = defaultdict(list)
    for side, sample, warm_up in workload.trial.run(replace(plan, sides=tuple(sides))):
        if not warm_up:
            samples[side].append(sample)
        figures = [f"{name} {report.figure(sample[name])}" for name in metrics if name in sample]
        figures += [
            f"{name} {sample[name]:.0%}"
            for name in (*report.SHARES, "loop_user", "loop_system")
            if name in sample
        ]
        label = f"{side} warm-up" if warm_up else side
        print(
            f"{time.monotonic() - start:5.0f} s  {label:17} {', '.join(figures)}", file=sys.stderr
        )
    print(f"  took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return [report.Result(comparison, samples) for comparison in comparisons]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as on Ctrl-C
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("bench: interrupted")
    except (BenchError, NoCapError, OSError, programs.UnavailableError) as error:
        sys.exit("\n".join([f"bench: {error}", *getattr(error, "__notes__", [])]))
