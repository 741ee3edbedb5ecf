"""Tells the tracer what a move has done, once it is committed."""

from functools import partial

from siltmq._broker.tracing import Tracer
from siltmq._broker.tracing.events import Step
from siltmq._storage.holding.move import Move
from siltmq._storage.holding.parcel import Event, Facts, Kind, group_of, keys_of
from siltmq._storage.shard import Shard

_STEPS = {
    Event.HELD: Step.DELAYED,
    Event.DUE: Step.DUE,
    Event.CANCELLED: Step.CANCELLED,
    Event.ASKED: Step.CHECKED,
    Event.PARKED: Step.PARKED,
    Event.COMMITTED: Step.COMMITTED,
    Event.ROLLED_BACK: Step.ROLLED_BACK,
}


def trace_move(tracer: Tracer, shard: Shard, move: Move) -> None:
    if tracer.topics and move.events:
        shard.committed.when(shard.log.end, partial(_record, tracer, move))


def _record(tracer: Tracer, move: Move, is_committed: bool) -> None:
    next_offsets = dict(move.first_offsets)
    for event, (first, end, at_ms, _, queue, kind), is_delivery in move.events:
        if not (is_committed and tracer.traces(queue)):
            continue
        is_half = kind in (Kind.HALF, Kind.PARKED)
        step = Step.PREPARED if is_half and event is Event.HELD else _STEPS[event]
        for index in range(first, end):
            facts, to = Facts(*move.parcels.facts(index)), None
            if is_delivery:
                to = queue, next_offsets[queue]
                next_offsets[queue] += 1
            tracer.record(
                step,
                queue,
                facts.origin,
                group=group_of(move.parcels, index).decode(errors="replace") if is_half else "",
                attempt=facts.checks if is_half else 0,
                until_ms=at_ms if step is Step.DELAYED else 0,
                to=to,
                keys=keys_of(move.parcels, index) if event is Event.HELD else (),
            )
