"""Runs workloads one after another. One that fails costs only its own rows."""

import os
import shutil
import signal
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from bench.errors import BenchError
from bench.java import jvm
from bench.memory_cap import NoCapError, memory_cap
from bench.options import Options
from bench.pinned import BROKER_CORE, CLIENT_CORE
from bench.plan import Plan, Side, WireProtocol
from bench.report import tables
from bench.report.conditions import conditions
from bench.report.publishing import Publication
from bench.report.rows import Row, rows_of
from bench.setups import CAP_BYTES
from bench.stopwatch import SHARES, Sample
from bench.workloads import Workload
from tests.support import programs
from tests.support.loopback_network import LoopbackNetwork

_STALL_SECONDS = 900  # without the end of a round


def run(options: Options) -> None:
    publication = Publication() if options.publishes else None
    chosen = _runnable(options.workloads, is_named=options.names_some)
    if publication and options.continues:
        chosen = [each for each in chosen if not all(map(publication.is_current, each.keys))]
    _check_machine(options.plan, chosen)
    os.sched_setaffinity(0, {CLIENT_CORE})  # this process is the raw client
    rows, failed = run_each(chosen, options.plan, publication)
    print(tables.aligned(tables.results(rows)), tables.aligned(tables.cores(rows)), sep="\n\n")
    if failed:
        hint = " --continue runs them again." if publication else ""
        raise BenchError(f"these failed: {'; '.join(each.title for each in failed)}.{hint}")


def run_each(
    chosen: Sequence[Workload], plan: Plan, publication: Publication | None
) -> tuple[list[Row], list[Workload]]:
    """The rows, which are published as they come, and the workloads that failed."""
    rows, failed, its_conditions = [], [], conditions(plan) if publication else ""
    if publication:
        publication.begin(key for workload in chosen for key in workload.keys)
    for workload in chosen:
        try:
            with _set_up_for(workload.protocol, plan) as its_plan:
                fresh = measure(workload, its_plan)
        except Exception:
            traceback.print_exc()
            failed.append(workload)
            continue
        rows += fresh
        if publication:
            publication.add(fresh, its_conditions)
    return rows, failed


def measure(workload: Workload, plan: Plan) -> list[Row]:
    comparisons = workload.comparisons
    _say(workload.title)
    start = time.monotonic()
    sides = dict.fromkeys(getattr(each, side) for side in plan.sides for each in comparisons)
    metrics = dict.fromkeys(key.metric for key in workload.keys)
    samples: dict[Side, list[Sample]] = defaultdict(list)
    with _watchdog():
        for side, sample, warm_up in workload.trial.run(replace(plan, sides=tuple(sides))):
            signal.alarm(_STALL_SECONDS)
            if not warm_up:
                samples[side].append(sample)
            said = [f"{name} {tables.figure(sample[name])}" for name in metrics if name in sample]
            said += [f"{name} {sample[name]:.0%}" for name in SHARES if name in sample]
            label = f"{side} warm-up" if warm_up else side
            _say(f"{time.monotonic() - start:5.0f} s  {label:17} {', '.join(said)}")
    _say(f"  took {time.monotonic() - start:.0f} s")
    return [row for comparison in comparisons for row in rows_of(comparison, samples)]


@contextmanager
def _watchdog() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TimeoutError(f"no round has ended for {_STALL_SECONDS} s")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_STALL_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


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
                raise BenchError(f"can't run {workload.title}: {error}") from error
            _say(f"bench: leaving out {workload.title}: {error}")
    return runnable


def _check_machine(plan: Plan, chosen: Sequence[Workload]) -> None:
    if BROKER_CORE == CLIENT_CORE:
        raise BenchError("needs two cores: one for the broker and one for the client")
    plan.directory.mkdir(parents=True, exist_ok=True)
    needed_bytes = max((workload.disk_bytes for workload in chosen), default=0) * plan.scale
    if shutil.disk_usage(plan.directory).free < needed_bytes:
        raise BenchError(f"needs {needed_bytes / 1e9:.0f} GB free in {plan.directory}; see --dir")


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


def _say(line: str) -> None:
    print(line, file=sys.stderr)
