"""One connection of HTTP/2, whose streams are gRPC calls with a task each."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes, Settings

from siltmq._priority.share import Share
from siltmq._rocketmq.grpc.transport.frames import Frames
from siltmq._rocketmq.grpc.transport.room import MAX_CALLS, Room
from siltmq._rocketmq.grpc.transport.stream import CallError, Outcome, Stream
from siltmq._tls.secrecy import Secrecy, secrecy_of

log = logging.getLogger(__name__)

MAX_STREAMS = 1024
_MAX_HEADER_BYTES = 8192
_WATCHED_REPLIES = 128
_FLUSH_BYTES = 256 << 10
# Streams have windows of their own, so the connection's only has to stay out of the way.
_WINDOW_BYTES = 16 << 20
_CONFIGURATION = H2Configuration(
    client_side=False,
    header_encoding=None,
    validate_inbound_headers=False,
    validate_outbound_headers=False,
    normalize_inbound_headers=False,
    normalize_outbound_headers=False,
)


class Service(Protocol):
    """What answers the calls of one connection."""

    def share(self) -> Share | None:
        """Of the tenant that it works for."""

    def takes(self, stream: Stream, running_calls: int) -> bool:
        """Whether a client that may not have logged in can have one more call."""

    async def serve(self, stream: Stream) -> None:
        """May raise CallError."""

    def close(self) -> None: ...


class _Http2(H2Connection):
    MAX_CLOSED_STREAMS = 2 * MAX_STREAMS  # the default costs megabytes for each connection


class Connection(asyncio.Protocol):
    def __init__(self, room: Room, open_service: Callable[["Connection"], Service]) -> None:
        self.room = room
        self.loop = asyncio.get_running_loop()
        self.http = _Http2(_CONFIGURATION)
        self.heard_s = self.loop.time()
        self.is_congested = False
        self.secrecy = Secrecy()
        self._open_service = open_service
        self._transport: asyncio.Transport | None = None
        self._calls: dict[int, tuple[Stream, asyncio.Task[None]]] = {}
        self._frames = Frames()
        self._if_cancelled: dict[int, Callable[[], None]] = {}
        self._window_changed = asyncio.Event()
        self._lost = asyncio.Event()
        self._unflushed_bytes = 0
        self._will_flush = self._is_closed = self._is_draining = self._is_behind = False

    @property
    def owed_since_s(self) -> float | None:
        """Since when some call has waited for the client."""
        times_s = (
            time_s
            for each, _ in self._calls.values()
            for time_s in (each.awaited_since_s, each.blocked_since_s)
        )
        return min(filter(None, times_s), default=None)

    def detail(self, name: str) -> Any:
        """Such as `peername`, `sockname` or `ssl_object`."""
        assert self._transport is not None
        return self._transport.get_extra_info(name)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.secrecy = secrecy_of(transport)
        self._service = self._open_service(self)
        limits = {
            SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS,
            SettingCodes.MAX_HEADER_LIST_SIZE: _MAX_HEADER_BYTES,
        }
        self.http.local_settings = Settings(client=False, initial_values=limits)
        self.http.decoder.max_header_list_size = _MAX_HEADER_BYTES
        self.http.initiate_connection()
        self._widen_window()
        self.flush()

    def data_received(self, data: bytes) -> None:
        if not self._is_closed:
            self.heard_s = self.loop.time()
            self._frames.add(data)
            if not self._is_behind:
                self._parse()

    def pause_writing(self) -> None:
        self.is_congested = True
        self._throttle()

    def resume_writing(self) -> None:
        self.is_congested = False
        self._window_changed.set()
        self._throttle()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()
        self._lost.set()

    def watch_reply(self, stream_id: int, if_cancelled: Callable[[], None]) -> None:
        """A client may give up on a call whose whole reply is on its way."""
        self._if_cancelled[stream_id] = if_cancelled
        if len(self._if_cancelled) > _WATCHED_REPLIES:
            del self._if_cancelled[next(iter(self._if_cancelled))]

    async def wait_for_window(self) -> None:
        self.flush_soon()
        self._window_changed.clear()
        await self._window_changed.wait()

    def send_data(self, stream_id: int, data: bytes) -> None:
        self.http.send_data(stream_id, data)
        self._unflushed_bytes += len(data)
        if self._unflushed_bytes >= _FLUSH_BYTES:
            self.flush()  # to learn whether the socket takes more

    def flush_soon(self) -> None:
        """One write carries all the replies of a turn of the loop."""
        if not self._will_flush:
            self._will_flush = True
            self.loop.call_soon(self.flush)

    def flush(self) -> None:
        self._will_flush, self._unflushed_bytes = False, 0
        data = self.http.data_to_send()
        if data and self._transport and not self._transport.is_closing():
            self._transport.write(data)

    async def drain(self, timeout_s: float) -> None:
        """Takes no more calls, ends those that only wait, and lets the others answer."""
        self._is_draining = True
        for stream, _ in list(self._calls.values()):
            if stream.is_interruptible:
                self._end_early(stream, CallError(Outcome.UNAVAILABLE, "the broker is stopping"))
        if tasks := [task for _, task in self._calls.values()]:
            await asyncio.wait(tasks, timeout=timeout_s)
        for task in tasks:
            task.cancel()
        if self._transport and not self._is_closed:
            with suppress(H2Error):
                self.http.close_connection()
            self.flush()
            self._transport.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._lost.wait(), timeout_s)
        self.close()

    def close(self, reason: str | None = None) -> None:
        if self._is_closed or self._transport is None:
            return
        self._is_closed = True
        if reason:
            log.info("Closing the gRPC connection from %s: %s", self.detail("peername"), reason)
        self._transport.abort()
        for stream, _ in list(self._calls.values()):
            self._forsake(stream)
        self._service.close()

    async def wait_until_closed(self) -> None:
        """And until its last call has ended."""
        await self._lost.wait()
        if tasks := [task for _, task in self._calls.values()]:
            await asyncio.wait(tasks)

    def _parse(self) -> None:
        if self._is_closed:
            return
        if not self.room.scheduler.step(self._service.share(), self._parse_now, self._parse_soon):
            self._is_behind = True
            self._throttle()

    def _parse_soon(self) -> None:
        self.loop.call_soon(self._parse)

    def _parse_now(self) -> None:
        try:
            portion = self._frames.take()
            for event in self.http.receive_data(portion.data):
                self._handle(event)
            self._widen_window()
        except H2Error as error:
            self.flush()  # which tells the client why
            self.close(f"it breaks the rules of HTTP/2: {error!r}")
            return
        for stream_id in portion.cancelled:
            if notify := self._if_cancelled.pop(stream_id, None):
                notify()
        if self._is_behind == portion.is_last:
            self._is_behind = not portion.is_last
            self._throttle()
        if self._is_behind:
            self._parse_soon()
        self.flush_soon()

    def _throttle(self) -> None:
        if self._transport is None or self._is_closed or self._transport.is_closing():
            return
        if self._is_behind or self.is_congested:  # or replies to pings could pile up
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _handle(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived):
            self._begin(Stream(self, event.stream_id, dict(event.headers)))
        elif isinstance(event, events.WindowUpdated | events.RemoteSettingsChanged):
            self._window_changed.set()
        elif call := self._calls.get(getattr(event, "stream_id", 0)):
            stream = call[0]
            if isinstance(event, events.DataReceived) and stream.is_open:
                try:
                    stream.feed(event.data, event.flow_controlled_length)
                except CallError as error:
                    self._end_early(stream, error)
            elif isinstance(event, events.StreamEnded):
                stream.end()
            elif isinstance(event, events.StreamReset):
                self._forsake(stream)

    def _begin(self, stream: Stream) -> None:
        kind = stream.headers.get(b"content-type", b"")
        if stream.headers.get(b":method") != b"POST" or not kind.startswith(b"application/grpc"):
            stream.is_open = False
            with suppress(H2Error):
                self.http.send_headers(stream.id, [(b":status", b"415")], end_stream=True)
                self.http.reset_stream(stream.id)
        elif self._is_draining:
            stream.finish(Outcome.UNAVAILABLE, "the broker is stopping")
        elif len(self._calls) >= 2 * MAX_STREAMS or self.room.calls >= MAX_CALLS:
            # Calls that were reset don't count for HTTP/2, and may still be at work.
            stream.finish(Outcome.RESOURCE_EXHAUSTED, "too many calls are running")
        elif not self._service.takes(stream, len(self._calls)):
            stream.finish(Outcome.RESOURCE_EXHAUSTED, "too many calls are running before a login")
        else:
            task = self.loop.create_task(self._run(stream))
            self._calls[stream.id] = stream, task
            self.room.calls += 1
            task.add_done_callback(partial(self._forget, stream))

    async def _run(self, stream: Stream) -> None:
        try:
            await self._service.serve(stream)
        except CallError as error:
            stream.finish(error.outcome, str(error))
        except Exception:
            log.exception("The gRPC call %r failed", stream.headers.get(b":path"))
            stream.finish(Outcome.INTERNAL, "the broker failed; its log says why")
        else:
            stream.finish()

    def _forget(self, stream: Stream, _: object) -> None:
        del self._calls[stream.id]
        self.room.calls -= 1
        stream.is_open = False
        stream.release()

    def _end_early(self, stream: Stream, error: CallError) -> None:
        stream.finish(error.outcome, str(error))
        self._forsake(stream)

    def _forsake(self, stream: Stream) -> None:
        stream.is_open = False
        self._window_changed.set()
        task = self._calls[stream.id][1]
        if stream.is_interruptible and not task.cancelling():
            task.cancel()

    def _widen_window(self) -> None:
        if (lacking := _WINDOW_BYTES - self.http.inbound_flow_control_window) > _WINDOW_BYTES // 2:
            self.http.increment_flow_control_window(lacking)
