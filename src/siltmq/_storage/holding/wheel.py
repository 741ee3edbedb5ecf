"""Which bucket a time belongs in, and when a bucket's turn comes.

A far time goes into a bucket that spans hours. Well before those begin, it is emptied into buckets
that span seconds, and each of these into one for each millisecond. So the log's own index sorts
the timers, and memory grows with the buckets and not with the messages.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice, takewhile

from siltmq._storage.holding.buckets import Buckets, Shelf, Slot

_SPAN_MS = {Shelf.HOURS: 1 << 24, Shelf.SECONDS: 1 << 13, Shelf.MILLISECONDS: 1}
_LEAD_MS = {Shelf.HOURS: 1 << 20, Shelf.SECONDS: 1 << 14, Shelf.MILLISECONDS: 0}
_COARSE = [(int(each), _SPAN_MS[each], _LEAD_MS[each]) for each in (Shelf.HOURS, Shelf.SECONDS)]
_FINE = int(Shelf.MILLISECONDS)
_RECEIPT_SPAN_MS = 1 << 16
NEVER = 1 << 62
PARKED_SLOT = Shelf.PARKED, 0, 0


def slot_for(at_ms: int, now_ms: int, source: Slot | None = None) -> Slot:
    """`source` is the bucket that it leaves.

    The lane says where it started: of those with one time, what arrived earlier started higher.
    """
    source_shelf, _, source_lane = source or (Shelf.COMMITTED, 0, 0)
    is_new = source_shelf == Shelf.COMMITTED
    for lane, (shelf, span_ms, lead_ms) in enumerate(_COARSE):
        if shelf < source_shelf and (start_ms := at_ms - at_ms % span_ms) - lead_ms > now_ms:
            return shelf, start_ms, lane if is_new else source_lane
    return _FINE, at_ms, len(_COARSE) if is_new else source_lane


def asking_slot(group: bytes) -> Slot:
    return Shelf.ASKING, int.from_bytes(blake2b(group, digest_size=8).digest(), signed=True), 0


def receipt_slot(until_ms: int) -> Slot:
    return Shelf.RECEIPTS, until_ms + -until_ms % _RECEIPT_SPAN_MS, 0


def times_of(slot: Slot) -> tuple[int, int]:
    """The first that the bucket may hold, and the end."""
    shelf, key, _ = slot
    return (key, key + _SPAN_MS[Shelf(shelf)]) if shelf <= Shelf.HOURS else (-NEVER, NEVER)


def due_slots(buckets: Buckets, now_ms: int) -> Iterator[Slot]:
    """In order. A wider one comes before those into which it may yet be emptied."""
    begun = (takewhile(lambda slot: slot[1] <= now_ms, buckets.shelves[each]) for each in _SPAN_MS)
    return heapq.merge(*begun, key=lambda slot: slot[1])


def committed_slots(buckets: Buckets, now_ms: int) -> Iterator[Slot]:
    return iter(buckets.shelves[Shelf.COMMITTED])


def coming_slots(buckets: Buckets, now_ms: int) -> Iterator[Slot]:
    """Those that have not begun, and are to be emptied now."""
    for shelf, _, lead_ms in reversed(_COARSE):
        slots = buckets.shelves[shelf]
        yield from islice(slots, *(_count_up_to(slots, now_ms + ms) for ms in (0, lead_ms)))


def spent_receipts(buckets: Buckets, now_ms: int) -> list[Slot]:
    return list(takewhile(lambda slot: slot[1] <= now_ms, buckets.shelves[Shelf.RECEIPTS]))


def next_due_ms(buckets: Buckets, now_ms: int) -> int:
    """After now. A wider bucket needs no exact time, since its turn comes long before it begins."""
    slots = buckets.shelves[_FINE]
    return slots[index][1] if (index := _count_up_to(slots, now_ms)) < len(slots) else NEVER


def _count_up_to(slots: list[Slot], time_ms: int) -> int:
    return bisect_left(slots, (slots[0][0], time_ms + 1, 0)) if slots else 0
