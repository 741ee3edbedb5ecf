"""Keeps other sites' pages from using a browser that can reach the broker, or is logged in."""

import ipaddress
import socket
from functools import lru_cache
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from siltmq._config import Settings

_READS = "GET", "HEAD"
_MAX_BODY_BYTES = 4096
_HAS_OWN_LIMIT = "siltmq.has_own_limit"
_FOREIGN_HOST = "this is not a name of this broker; add it to http.allowed.hosts"
_FOREIGN_PAGE = "another site's page may not ask this"
_PROTECTIONS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    b"cross-origin-resource-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}
"""In every reply that doesn't have its own."""


def check_body_size(scope: Scope, limit_bytes: int) -> int:
    size_bytes = int(Headers(scope=scope).get("content-length", 0))
    if size_bytes > limit_bytes:
        raise HTTPException(413, f"this body may have at most {limit_bytes:,} bytes")
    return size_bytes


def lift_body_limit(scope: Scope) -> None:
    """For a route that has checked a limit of its own. Any other can read only a small body."""
    scope[_HAS_OWN_LIMIT] = True


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        addresses = filter(None, (settings.http, settings.advertise))
        own = "localhost", socket.gethostname(), *(address.host for address in addresses)
        self._names = {name.lower() for name in (*own, *settings.http_allowed_hosts)}
        self._endings = tuple(name[1:] for name in self._names if name.startswith("*"))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_within_limit() -> Message:
            if _HAS_OWN_LIMIT not in scope:
                check_body_size(scope, _MAX_BODY_BYTES)
            return await receive()

        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(headers := message.get("headers", ()))
                added = [each for each in _PROTECTIONS.items() if each[0] not in own]
                message = {**message, "headers": [*headers, *added]}
            await send(message)

        if objection := self._objection(scope):
            status, detail = objection
            await JSONResponse({"detail": detail}, status)(scope, receive, send_protected)
        else:
            await self._app(scope, receive_within_limit, send_protected)

    def _objection(self, scope: Scope) -> tuple[HTTPStatus, str] | None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        if not self._is_ours(headers.get("host", "")):
            return HTTPStatus.FORBIDDEN, _FOREIGN_HOST
        if _is_from_another_site(scope, headers):
            return HTTPStatus.FORBIDDEN, _FOREIGN_PAGE
        if scope["method"] in _READS:
            return None
        if "transfer-encoding" in headers:
            return HTTPStatus.LENGTH_REQUIRED, "send the body with a Content-Length"
        # No form can send this type or a DELETE, and another site's script would need our consent.
        is_json = (
            headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
        )
        if is_json or (scope["method"] == "DELETE" and headers.get("content-length", "0") == "0"):
            return None
        return HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send Content-Type: application/json"

    def _is_ours(self, authority: str) -> bool:
        """Somebody else's name may have been pointed at us. An address can't have been.

        HTTP/1.0 needs no Host, and no browser leaves it out.
        """
        is_bracketed = authority.startswith("[")
        host = authority[1:].partition("]")[0] if is_bracketed else authority.partition(":")[0]
        name = host.lower().removesuffix(".")
        is_named = name in self._names or name.endswith(self._endings)
        return not authority or is_named or _is_address(host)


@lru_cache(64)
def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_from_another_site(scope: Scope, headers: dict[str, str]) -> bool:
    """Another port of the same host is another site too."""
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if origin is not None:
        host = headers.get("host", "").lower()
        # A proxy in front of a plain port may speak TLS.
        is_ours = origin.lower() in (f"{scope['scheme']}://{host}", f"https://{host}")
        return not is_ours or site not in (None, "same-origin")
    if scope["method"] not in _READS:
        return site is not None  # a page's own changes always name their origin
    is_link = headers.get("sec-fetch-dest") == "document" and not scope["path"].startswith("/api/")
    return site not in (None, "none", "same-origin") and not is_link
