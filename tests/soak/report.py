"""A soak's result, as text."""

from collections import Counter, defaultdict

from tests.soak import flatness, plan, progress

_EXAMPLES = 5


def report(soak):
    kinds = Counter(event.kind for event in soak.events)
    faults = ", ".join(f"{name} {count}" for name, count in soak.faults.most_common())
    lines = [
        f"Seed {soak.seed}, {soak.duration_s / 60:g} minutes: {kinds['acknowledged']:,} messages "
        f"acknowledged, {kinds['withdrawn']:,} withdrawn, {kinds['setback']:,} setbacks, "
        f"{len(soak.events):,} events.",
        f"{soak.faults.total()} faults: {faults}.",
        *_progress(soak),
        *_figures(soak),
        *_verdict(soak),
    ]
    return "\n".join(lines)


def _progress(soak):
    yield f"\n{'client':<56}{'successes':>12}{'longest wait':>14}"
    for client, (successes, wait_ms) in soak.pulses.items():
        yield f"{client:<56}{successes:>12,}{wait_ms / 1000:>12.0f} s"
    yield ""
    for name, count in soak.cycles.items():
        yield f"{name:<56}{count:>12,}"


def _figures(soak):
    if not (sampler := soak.sampler) or not sampler.samples:
        return
    yield f"\n{'median of a third, after the warm-up':<38}{'first':>10}{'last':>10}{'peak':>10}"
    for gauge, samples in sampler.series.items():
        if trend := flatness.trend(samples):
            yield f"{gauge.name:<38}{trend.early:>10.1f}{trend.late:>10.1f}{trend.peak:>10.1f}"
        else:
            yield f"{gauge.name:<38}{'-':>10}{'-':>10}{max(n for _, n in samples):>10.1f}"
    for shard, count in sampler.roles.items():
        yield f"Node {plan.STEADY_NODE} led the {shard} in {count / sampler.samples:.0%} of them."


def _verdict(soak):
    yield ""
    if soak.duration_s < flatness.SHORTEST_JUDGED_S:
        yield f"Growth is judged only from {flatness.SHORTEST_JUDGED_S // 60} minutes."
    if soak.duration_s < progress.SHORTEST_CYCLE_S:
        yield f"That all data cycles is demanded only from {progress.SHORTEST_CYCLE_S // 60}."
    by_kind = defaultdict(list)
    for kind, detail in soak.anomalies:
        by_kind[kind].append(detail)
    for kind, details in by_kind.items():
        yield f"FAILED: {kind} ({len(details)})"
        yield from (f"    {str(detail)[:1000]}" for detail in details[:_EXAMPLES])
    if not by_kind:
        yield "Passed."
