"""Offers the loop's core to other threads, or each stage of an fsync would wait for a busy loop."""

import os
from time import perf_counter

# The disk's threads are done sooner. Whoever takes longer would take every offer in full.
_LONGEST_S = 0.002
_REST_FACTOR = 20


class Courtesy:
    def __init__(self) -> None:
        self._rests_until_s = 0.0

    def offer_core(self) -> None:
        if (began_s := perf_counter()) >= self._rests_until_s:
            os.sched_yield()
            if (took_s := perf_counter() - began_s) > _LONGEST_S:
                self._rests_until_s = began_s + _REST_FACTOR * took_s
