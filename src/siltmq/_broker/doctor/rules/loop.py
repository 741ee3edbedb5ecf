"""A node whose one event loop has no time left."""

from collections.abc import Iterator

from siltmq._broker.doctor.evidence import NodeEvidence, Step
from siltmq._broker.doctor.figures import duration, number, percent, size
from siltmq._broker.doctor.report import Cause, Finding
from siltmq._broker.doctor.rules.spells import Spell, bad_spell, spread

BUSY_LOOP = 0.85
"""Running, or waiting for a processor."""
CROWDED_OUT = 0.25
LEAST_REQUESTS = 20
LEAST_BUSY_S = 2.5
"""Of processor time. Loading the web server for the doctor's own request takes about a second."""
LASTING_S = 15
"""After so long, less will do: a loop that is crowded out gets little."""
WORKING_LOOP = 0.05
BUSY_SHARE = 0.25
"""Of its latest work. A short load fills one step, and only parts of those around it."""
SMALL_BATCH_MESSAGES = 10


def busy_spell(node: NodeEvidence) -> Spell | None:
    def has_work(step: Step) -> bool:
        return step.loop_busy_s + step.loop_denied_s > WORKING_LOOP * step.duration_s

    def is_busy(step: Step) -> bool:
        return step.loop_busy_s + step.loop_denied_s >= BUSY_LOOP * step.duration_s

    spell = bad_spell(node.steps, has_work, is_busy, BUSY_SHARE)
    if spell is None:
        return None
    if spell.total(lambda step: step.loop_busy_s) < LEAST_BUSY_S and spell.duration_s < LASTING_S:
        return None
    requests = spell.total(lambda step: step.produce.samples + step.fetch.samples)
    return spell if requests >= LEAST_REQUESTS else None


def saturated_loop(node: NodeEvidence) -> Iterator[Finding]:
    if not (spell := busy_spell(node)):
        return
    produce = spell.times(lambda step: step.produce)
    evidence = [
        f"Its event loop was {percent(min(1, spell.per_s(lambda s: s.loop_busy_s)))} busy for"
        f" {duration(spell.duration_s)}, {spell.when}.",
        f"It took {size(spell.per_s(lambda s: s.bytes_in))}/s and sent"
        f" {size(spell.per_s(lambda s: s.bytes_out))}/s.",
    ]
    remedy = (
        "A node works on one core, so more cores don't help: use a faster one, or add nodes and"
        " run `siltmq cluster rebalance`. `siltmq tenant set NAME --priority high` decides who is"
        " served first."
    )
    if (denied := spell.per_s(lambda step: step.loop_denied_s)) >= CROWDED_OUT:
        evidence.insert(1, f"For another {percent(min(1, denied))} it waited for a processor.")
        remedy = (
            "Other programs take the machine's processors. Move them away, or give the broker a"
            " core of its own (`CPUAffinity=` in systemd, `--cpuset-cpus` for Docker)."
        )
    if produce.samples:
        batch = spell.total(lambda step: step.messages_in) / produce.samples
        evidence.append(
            f"Producers sent {number(produce.samples / spell.duration_s)} requests a second, each"
            f" with {number(batch)} of their messages, and waited {spread(produce)}."
        )
        if batch < SMALL_BATCH_MESSAGES and denied < CROWDED_OUT:
            remedy = f"Have producers batch (linger.ms=10): each request has its cost. {remedy}"
    yield Finding(
        cause=Cause.SATURATED_LOOP,
        severity="warning",
        node=node.node,
        summary=f"Node {node.node} is short of processor time, and all of its clients wait.",
        evidence=evidence,
        remedy=remedy,
    )
