"""Where a listener's new connections do their handshake, before any front end meets them.

The first byte tells TLS from plaintext. Handshakes are bounded in time, number and bytes, and take
turns, so that a thousand clients that reconnect don't hold up those that are at work.
"""

import asyncio
import logging
import math
import socket
import ssl
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Self, cast

from siltmq._broker.core import BrokerCore
from siltmq._config import Settings
from siltmq._records.compression import scratch_buffer
from siltmq._serving.encrypted import EncryptedTransport
from siltmq._tls.cipher import HELLO, RECORD_BYTES, Cipher, why_failed

if TYPE_CHECKING:
    from siltmq._tls.keyring import Keyring

log = logging.getLogger(__name__)

MAX_HANDSHAKES = 1024
_TURN_S = 0.002
_RECEIVED_BYTES = 1 << 20
_DECRYPTED_BYTES = 256 << 10
_LINES_PER_MINUTE = 20
_PLAINTEXT = "it speaks plaintext; turn TLS on in the client, or set tls.allow.plaintext"

Factory = Callable[[], asyncio.BaseProtocol]


class Gate:
    def __init__(
        self,
        name: str,
        settings: Settings,
        context: Callable[[], ssl.SSLContext] | None,
        keyring: "Keyring | None" = None,
        plaintext_refusal: bytes = b"",
    ) -> None:
        """Without a context it stands open. Without a keyring, it lets plaintext in too."""
        self._name = name
        self._timeout_s = settings.tls_handshake_timeout_ms / 1000
        self._context = context
        self._keyring = keyring
        self._plaintext_refusal = plaintext_refusal
        self._loop = asyncio.get_running_loop()
        self._received = scratch_buffer(_RECEIVED_BYTES)
        self._decrypted = scratch_buffer(_DECRYPTED_BYTES)
        self._by_host: dict[str, dict[_Arrival, None]] = {}
        self._count = 0
        self._line: dict[_Arrival, None] = {}
        self._is_turn_due = self._is_closed = False
        self._said: set[tuple[str, str]] = set()
        self._said_since_s = -math.inf

    @classmethod
    def of(cls, name: str, core: BrokerCore, plaintext_refusal: bytes = b"") -> Self:
        context = core.keyring.server if core.keyring else None
        return cls(name, core.settings, context, core.keyring, plaintext_refusal)

    def before(self, factory: Factory) -> Factory:
        """For the loop's `create_server`."""
        return factory if self._context is None else lambda: _Arrival(self, factory)

    async def let_in(self, sock: socket.socket, protocol: asyncio.BaseProtocol) -> None:
        """For a listener that accepts its own sockets. Raises OSError, and has then closed it."""
        arrival = _Arrival(self, lambda: protocol)
        transport, _ = await self._loop.connect_accepted_socket(lambda: arrival, sock)
        try:
            await arrival.has_left.wait()
        except asyncio.CancelledError:
            transport.abort()
            raise
        if not arrival.is_let_in:
            raise ConnectionAbortedError

    def close(self) -> None:
        self._is_closed = True
        for arrival in [each for group in self._by_host.values() for each in group]:
            arrival.dismiss()

    def _enter(self, arrival: "_Arrival") -> None:
        if self._count >= MAX_HANDSHAKES:  # so that one address can't keep the others out
            fullest = max(self._by_host.values(), key=len)
            next(iter(fullest)).refuse(f"more than {MAX_HANDSHAKES} handshakes are under way")
        self._by_host.setdefault(arrival.host, {})[arrival] = None
        self._count += 1

    def _leave(self, arrival: "_Arrival") -> None:
        self._line.pop(arrival, None)
        if arrival in (group := self._by_host.get(arrival.host, {})):
            del group[arrival]
            self._count -= 1
            if not group:
                del self._by_host[arrival.host]

    def _queue(self, arrival: "_Arrival") -> None:
        self._line[arrival] = None
        if not self._is_turn_due:
            self._is_turn_due = True
            self._loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        turn_end = perf_counter() + _TURN_S
        try:
            while self._line and perf_counter() < turn_end:
                del self._line[arrival := next(iter(self._line))]
                arrival.shake_hands()
        finally:
            self._is_turn_due = bool(self._line)
            if self._line:
                self._loop.call_soon(self._take_turn)

    def _note_refusal(self, host: str, why: str) -> None:
        """A client that is set up wrongly tries again many times a second."""
        if self._keyring:
            self._keyring.refused_connections += 1
        if self._loop.time() - self._said_since_s > 60:
            self._said, self._said_since_s = set(), self._loop.time()
        if (host, why) not in self._said and len(self._said) < _LINES_PER_MINUTE:
            self._said.add((host, why))
            log.warning("Refused a connection from %s to the %s port: %s", host, self._name, why)


class _Arrival(asyncio.BufferedProtocol):
    """A connection until it is let in or refused."""

    def __init__(self, gate: Gate, factory: Factory) -> None:
        self.host = ""
        self.has_left = asyncio.Event()
        self.is_let_in = False
        self._gate = gate
        self._factory = factory
        self._cipher: Cipher | None = None
        self._unread = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        gate, self._transport = self._gate, cast(asyncio.Transport, transport)
        self.host = (transport.get_extra_info("peername") or ("",))[0].removeprefix("::ffff:")
        self._timer = gate._loop.call_later(gate._timeout_s, self._time_out)
        gate._enter(self)
        if gate._is_closed:
            self.dismiss()

    def connection_lost(self, exc: Exception | None) -> None:
        self._leave()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._gate._received[: RECORD_BYTES if self._unread or self._cipher else 1]

    def buffer_updated(self, nbytes: int) -> None:
        is_first = not (self._unread or self._cipher)
        self._unread += self._gate._received[:nbytes]
        if not is_first:
            self._transport.pause_reading()
            self._gate._queue(self)
        elif self._unread[0] != HELLO:
            self._meet_plaintext()

    def shake_hands(self) -> None:
        gate, transport = self._gate, self._transport
        assert gate._context
        if transport.is_closing():
            return
        cipher = self._cipher = self._cipher or Cipher(gate._context())
        unread, self._unread = self._unread, b""
        try:
            is_done = cipher.shake_hands(unread)
        except OSError as error:
            self.refuse(why_failed(error), cipher.take_output())
            return
        if output := cipher.take_output():
            transport.write(output)
        if transport.is_closing():
            return
        if is_done:
            self._leave(is_let_in=True)
            buffers = gate._received, gate._decrypted
            EncryptedTransport(transport, cipher, self._factory(), *buffers).begin()
        else:
            transport.resume_reading()

    def refuse(self, why: str, last_words: bytes = b"") -> None:
        self._gate._note_refusal(self.host, why)
        if last_words and not self._transport.is_closing():
            self._transport.set_write_buffer_limits(0)  # so that they leave at once
            self._transport.write(last_words)
        self.dismiss()

    def dismiss(self) -> None:
        self._leave()
        self._transport.abort()

    def _meet_plaintext(self) -> None:
        keyring, transport = self._gate._keyring, self._transport
        if keyring and not keyring.allows_plaintext:
            self.refuse(_PLAINTEXT, self._gate._plaintext_refusal)
            return
        if keyring:
            keyring.plaintext_connections += 1
        self._leave(is_let_in=True)
        protocol = self._factory()
        transport.pause_reading()  # the loop chooses how to read when it starts to
        transport.set_protocol(protocol)
        transport.resume_reading()
        protocol.connection_made(transport)
        if transport.is_closing():
            return
        if isinstance(protocol, asyncio.BufferedProtocol):
            memoryview(protocol.get_buffer(1))[:1] = self._unread
            protocol.buffer_updated(1)
        else:
            cast(asyncio.Protocol, protocol).data_received(self._unread)

    def _time_out(self) -> None:
        if self._unread or self._cipher:
            self.refuse("its handshake took longer than tls.handshake.timeout.ms")
        else:
            self.dismiss()  # such as a load balancer's probe

    def _leave(self, is_let_in: bool = False) -> None:
        self.is_let_in = is_let_in
        self.has_left.set()
        self._timer.cancel()
        self._gate._leave(self)
