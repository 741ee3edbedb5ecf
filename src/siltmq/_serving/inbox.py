"""Cuts one connection's bytes into requests.

All connections receive into one buffer, and requests are handled where they lie in it. Only an
unfinished request is kept by its connection: a small one as a copy, and a large one in a buffer of
its own, into which the rest is received directly.
"""

import struct
from collections.abc import Callable

from siltmq._errors import MalformedError
from siltmq._records.compression import scratch_buffer
from siltmq._serving.budget import Budget

_SIZE = struct.Struct(">i")
MIN_REQUEST_BYTES = 10
_SHARED_BYTES = 192 << 10
_MAX_COPIED_BYTES = 48 << 10
# Memory for a large request is granted in steps as it arrives, and not on its sender's word.
_STEP_BYTES = 1280 << 10
_MAX_SPARE_BUFFERS = 4
_TLS_HELLO = b"\x16\x03"
_NOTHING = memoryview(b"")


class ReceiveBuffers:
    def __init__(self) -> None:
        self.shared = scratch_buffer(_SHARED_BYTES)
        self._spare: list[memoryview] = []

    def take(self, size: int) -> memoryview:
        if size <= _STEP_BYTES and self._spare:
            return self._spare.pop()
        return scratch_buffer(max(size, _STEP_BYTES))

    def give_back(self, buffer: memoryview) -> None:
        if len(buffer) == _STEP_BYTES and len(self._spare) < _MAX_SPARE_BUFFERS:
            self._spare.append(buffer)


class Inbox:
    __slots__ = (
        "_budget",
        "_buffers",
        "_filled",
        "_granted",
        "_large",
        "_large_size",
        "_last_was_large",
        "_max_bytes",
        "_on_room",
        "_shared",
        "_unread",
        "_unread_is_shared",
        "_usual_max_bytes",
        "min_bytes",
        "progress",
    )

    def __init__(
        self, buffers: ReceiveBuffers, budget: Budget, max_bytes: int, on_room: Callable[[], None]
    ) -> None:
        self.progress = 0
        """Rises with each request, and each step of a large one."""
        self.min_bytes = MIN_REQUEST_BYTES
        self._buffers = buffers
        self._budget = budget
        self._max_bytes = self._usual_max_bytes = max_bytes
        self._shared = buffers.shared
        self._on_room = on_room
        self._unread = _NOTHING
        self._unread_is_shared = self._last_was_large = False
        self._large: memoryview | None = None
        self._large_size = self._filled = self._granted = 0

    def __bool__(self) -> bool:
        return bool(self._unread) or self._large is not None

    def confine(self, max_bytes: int | None) -> None:
        """Take and hold no more than one request of that size, until this is called with None."""
        shared, usual = self._buffers.shared, self._usual_max_bytes
        self._max_bytes = usual if max_bytes is None else min(max_bytes, usual)
        self._shared = shared if max_bytes is None else shared[: _SIZE.size + max_bytes]

    def buffer(self) -> memoryview:
        """Where to receive. Only after `make_room` has said that there is some."""
        if self._large is not None:
            return self._large[self._filled : self._granted]
        shared, kept = self._shared, len(self._unread)
        if not kept:
            # Another large request is likely, and what is received here is copied to its buffer.
            return shared[: _MAX_COPIED_BYTES + 1] if self._last_was_large else shared
        shared[:kept] = self._unread
        return shared[kept:]

    def received(self, size: int) -> None:
        if self._large is not None:
            self._filled += size
        else:
            self._unread = self._buffers.shared[: len(self._unread) + size]
            self._unread_is_shared = True

    def peek(self) -> memoryview | None:
        """The unread bytes, if they start with a whole request. Valid until `advance` or `keep`."""
        if self._large is not None:
            return self._large[: self._filled] if self._filled == self._large_size else None
        unread = self._unread
        if len(unread) < _SIZE.size:
            return None
        (size,) = _SIZE.unpack_from(unread)
        if not self.min_bytes <= size <= self._max_bytes:
            if unread[:2] == _TLS_HELLO:
                raise MalformedError(
                    "it speaks TLS; set tls.cert.file, or turn TLS off in the client"
                )
            if self._max_bytes < self._usual_max_bytes:
                raise MalformedError(f"a request of {size} bytes is outside the limits of a login")
            raise MalformedError(
                f"a request of {size} bytes is outside the limits; socket.request.max.bytes is"
                f" {self._max_bytes}"
            )
        return unread if _SIZE.size + size <= len(unread) else None

    def head(self) -> memoryview:
        """What has arrived of the next request, so that a bad one can be refused early."""
        return self._unread if self._large is None else self._large[: self._filled]

    def advance(self, size: int) -> None:
        self.progress += 1
        self._last_was_large = self._large is not None
        if self._large is None:
            self._unread = self._unread[size:]
        else:
            self.clear()

    def keep(self) -> None:
        """Move what is unread out of the shared buffer, before another connection uses that."""
        if self._unread_is_shared:
            self._unread = memoryview(bytes(self._unread)) if self._unread else _NOTHING
            self._unread_is_shared = False

    def make_room(self) -> bool:
        """Prepare for more of an unfinished request. If False, wait for `on_room`."""
        if self._large is None:
            if len(self._unread) <= _MAX_COPIED_BYTES:
                return True
            size = _SIZE.size + _SIZE.unpack_from(self._unread)[0]
            step = min(size, _STEP_BYTES)
            if not self._budget.request(self, step, self._on_room, huge=size > step):
                return False
            self._large, self._large_size = self._buffers.take(size), size
            self._filled, self._granted = len(self._unread), step
            self._large[: self._filled] = self._unread
            self._unread = _NOTHING
        elif self._filled == self._granted:
            step = min(_STEP_BYTES, self._large_size - self._granted)
            if not self._budget.request(self, step, self._on_room, huge=True):
                return False
            self._granted += step
            self.progress += 1
        return True

    def clear(self) -> None:
        if self._large is not None:
            self._buffers.give_back(self._large)
        self._large, self._unread = None, _NOTHING
        self._budget.release(self)
