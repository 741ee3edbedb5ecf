"""Checks producers' batches: on the loop when that is quick, else in turns on a thread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from siltmq._clock import Clock
from siltmq._config.units import DAY_MS
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels import Bytes
from siltmq._kernels.policies import Policies
from siltmq._kernels.validation import validate
from siltmq._kernels.writes import Writes
from siltmq._priority.line import Turnstile
from siltmq._priority.share import Share
from siltmq._records.compression import Codec, deflate, inflate, scratch_buffer

MAX_DELAY_MS = 366 * DAY_MS
# Inflating this much takes a few milliseconds.
_LOOP_BYTES = 2 << 20
_OUTRANKED_LOOP_BYTES = 256 << 10
_THREAD_TURN_BYTES = 16 << 20
_MIN_COST_BYTES = 128
# A batch of many empty blocks takes long and yields little, so its input is counted too.
_INPUT_WEIGHT = 4
# Compressing a byte takes this many times as long as inflating one.
_DEFLATE_WEIGHT = 4
_GZIP_WEIGHT = 32
# For setting up the compressor.
_MIN_DEFLATE_COST_BYTES = 16 << 10
# Each may fill the whole buffer first, so after this many a request's others are not tried.
_MAX_FAILURES = 8
# Hashing this many takes a few milliseconds. The key index reads any further batches back later.
_MAX_KEYS = 1 << 17


class _TurnOverError(Exception):
    pass


class Validator:
    def __init__(
        self, max_inflated_bytes: int, policies: Policies, clock: Clock, first_check_ms: int = 0
    ) -> None:
        self._first_check_ms = first_check_ms
        self._clock = clock
        self._policies = policies
        self._max_bytes = max_inflated_bytes
        self._scratch = scratch_buffer(min(_LOOP_BYTES, max_inflated_bytes))
        self._loop_bytes_left = 0
        # One thread, so that only one large batch is in memory at a time.
        self._thread = ThreadPoolExecutor(1, "siltmq-inflate")
        self._turnstile = Turnstile()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def validate_quickly(self, writes: Writes, is_outranked: bool = False) -> bool:
        """False if the batches inflate too far for the loop; `validate_rest` then goes on."""
        self._loop_bytes_left = _OUTRANKED_LOOP_BYTES if is_outranked else _LOOP_BYTES
        writes.arrival_ms = self._clock()
        writes.max_delay_ms, writes.first_check_ms = MAX_DELAY_MS, self._first_check_ms
        writes.collect_keys(self._policies, _MAX_KEYS)
        try:
            validate(writes, self._inflate_on_loop, self._deflate_on_loop)
        except _TurnOverError:
            writes.detach()
            return False
        return True

    async def validate_rest(self, writes: Writes, share: Share | None = None) -> None:
        loop, work = asyncio.get_running_loop(), _ThreadWork(writes, self._max_bytes)
        is_done, turnstile = False, self._turnstile
        while not is_done:
            if share is None:
                is_done = await loop.run_in_executor(self._thread, work.take_turn)
                continue
            await turnstile.enter(share)
            turn = loop.run_in_executor(self._thread, work.take_turn)
            # Not when this task goes on, which for a low tenant may be much later.
            turn.add_done_callback(partial(self._end_turn, share, work))
            is_done = await turn

    def _end_turn(self, share: Share, work: "_ThreadWork", _: object) -> None:
        self._turnstile.line.charge(share, work.last_turn_bytes)
        self._turnstile.leave()

    def _inflate_on_loop(self, codec: int, packed: memoryview) -> memoryview:
        if self._loop_bytes_left < _cost(packed):
            raise _TurnOverError
        try:
            records = inflate(codec, packed, self._scratch[: self._loop_bytes_left])
        except RefusedError:
            raise _TurnOverError from None
        self._loop_bytes_left -= max(len(records), _cost(packed))
        return records

    def _deflate_on_loop(self, codec: int, records: memoryview) -> Bytes:
        self._loop_bytes_left -= _deflate_cost(codec, records)
        if self._loop_bytes_left < 0:
            raise _TurnOverError
        return deflate(codec, records)


class _ThreadWork:
    def __init__(self, writes: Writes, max_bytes: int) -> None:
        self._writes = writes
        self._max_bytes = max_bytes
        self._failures = 0
        self.last_turn_bytes = 0

    def take_turn(self) -> bool:
        """Validate some more batches, and tell whether that was all of them."""
        scratch, left = scratch_buffer(self._max_bytes), _THREAD_TURN_BYTES
        has_deflated = False

        def is_over() -> bool:
            # A request that swells keeps the thread, so that only one is in memory at a time.
            return left <= 0 and self._writes.growth <= _LOOP_BYTES

        def inflate_in_turn(codec: int, packed: memoryview) -> memoryview:
            nonlocal left
            if self._failures >= _MAX_FAILURES:
                raise RefusedError(ErrorCode.MESSAGE_TOO_LARGE)
            if is_over():
                raise _TurnOverError
            try:
                records = inflate(codec, packed, scratch)
            except RefusedError:
                self._failures, left = self._failures + 1, 0
                raise
            left -= max(len(records), _cost(packed))
            return records

        def deflate_in_turn(codec: int, records: memoryview) -> Bytes:
            nonlocal left, has_deflated
            if self._writes.growth > self._max_bytes:
                self._failures += 1
                raise RefusedError(ErrorCode.MESSAGE_TOO_LARGE)
            if has_deflated and is_over():  # or else a turn might end before its first batch
                raise _TurnOverError
            left, has_deflated = left - _deflate_cost(codec, records), True
            return deflate(codec, records)

        try:
            validate(self._writes, inflate_in_turn, deflate_in_turn)
        except _TurnOverError:
            return False
        finally:
            self.last_turn_bytes = _THREAD_TURN_BYTES - left
        return True


def _cost(packed: memoryview) -> int:
    return max(_INPUT_WEIGHT * len(packed), _MIN_COST_BYTES)


def _deflate_cost(codec: int, records: memoryview) -> int:
    weight = _GZIP_WEIGHT if codec == Codec.GZIP else _DEFLATE_WEIGHT
    return max(weight * len(records), _MIN_DEFLATE_COST_BYTES)
