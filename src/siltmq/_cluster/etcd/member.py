"""Requests to one member of etcd, with the login that they need."""

import asyncio
import contextlib
import json
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from http import HTTPStatus
from typing import Any, TypeVar

import httpx

from siltmq._cluster.etcd import failures
from siltmq._cluster.etcd.access import Access
from siltmq._cluster.membership.store import DeniedError, UnreachableError

Json = dict[str, Any]
T = TypeVar("T")

_MAX_REPLY_BYTES = 64 << 20
_ALERT_WAIT_S = 0.5
_MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)
_HEADERS = {
    "Accept": "application/json",
    "Content-Type": "application/json",
    # A member without a leader then refuses at once, and ends its watches.
    "Grpc-Metadata-Hasleader": "true",
}
# A watch only reads, and would never notice that a firewall has forgotten its connection.
_KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 2),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3),
]


class EtcdMember:
    """No call has a time limit. `parse` may fail in any way on a reply that is not etcd's."""

    def __init__(self, url: str, access: Access) -> None:
        self.url = url
        self._access = access
        self._token: str | None = None
        self._logging_in = asyncio.Lock()
        # One connection each, so that no request waits for another. A shared pool of httpx
        # also takes time that grows with the square of its connections.
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def ask(self, path: str, request: Json, parse: Callable[[Json], T]) -> T:
        """Logs in only when etcd demands it, so auth may be turned on or off at any time."""
        token = self._token
        try:
            return await self._post(path, request, parse, token)
        except failures.LoginNeededError:
            await self._replace_token(token)
        return await self._post(path, request, parse, self._token)

    async def follow(
        self,
        path: str,
        request: Json,
        parse: Callable[[Json], T],
        deliver: Callable[[T], Awaitable[None]],
    ) -> None:
        """Delivers each reply of a stream, until it ends."""
        token = self._token
        async with self._exchange(path, request, token) as response:
            unread = bytearray()
            async for chunk in response.aiter_raw():
                self._gather(unread, chunk)
                if b"\n" in chunk:
                    *lines, unread = unread.split(b"\n")
                    for line in filter(None, lines):
                        await deliver(self._decode(response, bytes(line), parse, token))
            if unread:
                await deliver(self._decode(response, bytes(unread), parse, token))

    def forget_token(self) -> None:
        self._token = None

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def _replace_token(self, refused: str | None) -> None:
        user, password = self._access.user, self._access.password
        if not user:
            raise DeniedError(f"etcd at {self.url} needs a login; set etcd.user and etcd.password")
        async with self._logging_in:
            if self._token not in (refused, None):
                return
            self._token = None
            with contextlib.suppress(failures.AuthOffError):
                login = {"name": user, "password": password}
                self._token = await self._post(
                    "auth/authenticate", login, lambda reply: str(reply["token"]), None
                )

    async def _post(
        self, path: str, request: Json, parse: Callable[[Json], T], token: str | None
    ) -> T:
        body = bytearray()
        async with self._exchange(path, request, token) as response:
            async for chunk in response.aiter_raw():
                self._gather(body, chunk)
        return self._decode(response, bytes(body), parse, request.get("password", token))

    @contextlib.asynccontextmanager
    async def _exchange(
        self, path: str, request: Json, token: str | None
    ) -> AsyncIterator[httpx.Response]:
        # Unlike a client, a bare transport logs no request, and knows no proxy or redirect.
        is_new = not self._idle
        connection = self._new_connection() if is_new else self._idle.pop()
        headers = _HEADERS | ({"Authorization": token} if token else {})
        try:
            post = httpx.Request("POST", f"{self.url}/v3/{path}", headers=headers, json=request)
            yield await connection.handle_async_request(post)
        except BaseException as error:
            with contextlib.suppress(OSError):
                await connection.aclose()
            if is_new and isinstance(error, httpx.ReadError | httpx.RemoteProtocolError):
                await self._check_handshake()
            if isinstance(error, httpx.HTTPError | httpx.InvalidURL | OSError | UnicodeError):
                raise failures.from_connection(self.url, error) from None
            raise
        self._idle.append(connection)

    async def _check_handshake(self) -> None:
        """TLS 1.3 refuses a certificate after the handshake, and only a silent client hears why."""
        url = httpx.URL(self.url)
        if url.scheme != "https":
            return
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_ALERT_WAIT_S):
                reader, writer = await asyncio.open_connection(
                    url.host, url.port or 443, ssl=self._access.tls
                )
                try:
                    await reader.read(1)
                except ssl.SSLError as error:
                    raise failures.from_connection(self.url, error) from None
                finally:
                    writer.transport.abort()

    def _new_connection(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(
            verify=self._access.tls, trust_env=False, socket_options=_KEEP_ALIVE
        )

    def _gather(self, body: bytearray, chunk: bytes) -> None:
        body += chunk
        if len(body) > _MAX_REPLY_BYTES:
            raise UnreachableError(f"a reply from {self.url} is over {_MAX_REPLY_BYTES >> 20} MiB")

    def _decode(
        self, response: httpx.Response, body: bytes, parse: Callable[[Json], T], secret: str | None
    ) -> T:
        with contextlib.suppress(*_MALFORMED):
            reply = json.loads(body)
            # A stream wraps its errors and results.
            error = reply["error"] if isinstance(reply.get("error"), dict) else reply
            if "message" in error and ("code" in error or "grpc_code" in error):
                failure = failures.from_message(self.url, error["message"])
                if secret and secret in error["message"]:
                    failure = type(failure)(f"etcd at {self.url} refuses the login")
                raise failure
            result = reply.get("result", reply)
            if response.status_code == HTTPStatus.OK and "header" in result:
                return parse(result)
        raise failures.from_strange_reply(self.url, response.status_code, body)
