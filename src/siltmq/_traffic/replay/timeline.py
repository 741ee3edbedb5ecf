"""What happened when in a replay. Steps widen as it goes on, so memory stays the same."""

from dataclasses import dataclass, field

from siltmq._traffic.distribution import Distribution

MAX_STEPS = 200
_FIRST_STEP_S = 0.125


@dataclass(slots=True)
class Step:
    """Latencies, in seconds, count in the step in which their message was due."""

    scheduled: int = 0
    acknowledged: int = 0
    acknowledged_bytes: int = 0
    consumed: int = 0
    produce: Distribution = field(default_factory=Distribution)
    end_to_end: Distribution = field(default_factory=Distribution)
    replayer_delay: Distribution = field(default_factory=Distribution)

    def absorb(self, other: "Step") -> None:
        self.scheduled += other.scheduled
        self.acknowledged += other.acknowledged
        self.acknowledged_bytes += other.acknowledged_bytes
        self.consumed += other.consumed
        self.produce.absorb(other.produce)
        self.end_to_end.absorb(other.end_to_end)
        self.replayer_delay.absorb(other.replayer_delay)


class Timeline:
    def __init__(self) -> None:
        self.step_s = _FIRST_STEP_S
        self.steps: list[Step] = []

    def at(self, time_s: float) -> Step:
        """`time_s` counts from the start. The step is good only until the next call."""
        index = int(time_s / self.step_s)
        if index < len(self.steps):
            return self.steps[index]
        while index >= MAX_STEPS:
            for earlier, later in zip(self.steps[::2], self.steps[1::2], strict=False):
                earlier.absorb(later)
            self.steps = self.steps[::2]
            self.step_s *= 2
            index //= 2
        self.steps += [Step() for _ in range(index + 1 - len(self.steps))]
        return self.steps[index]

    def total(self) -> Step:
        total = Step()
        for step in self.steps:
            total.absorb(step)
        return total
