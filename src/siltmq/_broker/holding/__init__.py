"""Delayed and half messages: listing, cancelling and resolving them, and asking about them."""

from siltmq._broker.holding.asking import group_token
from siltmq._broker.holding.listing import Held, HeldQuery, Listing
from siltmq._broker.holding.service import Holding
from siltmq._storage.holding.parcel import STATE_NAMES, Event, Kind, origin_key

__all__ = [
    "STATE_NAMES",
    "Event",
    "Held",
    "HeldQuery",
    "Holding",
    "Kind",
    "Listing",
    "group_token",
    "origin_key",
]
