"""A fetch never waits for an object store in the middle of a plan. It comes back instead."""

from dataclasses import dataclass, field

from siltmq._storage.cache.lane import Flight


class NotReadyError(Exception):
    """The bytes have been asked for, or will be once there is room."""


@dataclass(slots=True)
class Visit:
    """What one fetch has learnt of the store."""

    takes_errors: bool = True
    """A failed read is kept until such a visit has heard of it."""
    is_pending: bool = False
    """Its last plan left out a partition that is not ready."""
    flights: set[Flight] = field(default_factory=set)
    """Those that its last plan missed."""
    last_missed: Flight | None = None
    failures: dict[object, Exception] = field(default_factory=dict)
    """By what has failed, which this fetch doesn't try again."""

    def miss(self, flight: Flight) -> None:
        self.flights.add(flight)
        self.last_missed = flight
