"""Keeps web pages from changing anything. With no login, the operator's browser could be used."""

import ipaddress
import socket
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HARMLESS_METHODS = "GET", "HEAD"
_MAX_BODY_BYTES = 4096
_HAS_OWN_LIMIT = "siltmq.has_own_limit"


def check_body_size(scope: Scope, limit_bytes: int) -> int:
    size_bytes = int(Headers(scope=scope).get("content-length", 0))
    if size_bytes > limit_bytes:
        raise HTTPException(413, f"this body may have at most {limit_bytes:,} bytes")
    return size_bytes


def lift_body_limit(scope: Scope) -> None:
    """For a route that has checked a limit of its own. Any other can read only a small body."""
    scope[_HAS_OWN_LIMIT] = True


class ChangeGuard:
    def __init__(self, app: ASGIApp, own_host: str) -> None:
        """`own_host` is the one in `--http`."""
        self._app = app
        self._own_names = {"localhost", own_host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_within_limit() -> Message:
            if _HAS_OWN_LIMIT not in scope:
                check_body_size(scope, _MAX_BODY_BYTES)
            return await receive()

        if scope["method"] not in _HARMLESS_METHODS and (objection := self._objection(scope)):
            status, detail = objection
            await JSONResponse({"detail": detail}, status)(scope, receive, send)
        else:
            await self._app(scope, receive_within_limit, send)

    def _objection(self, scope: Scope) -> tuple[HTTPStatus, str] | None:
        headers = Headers(scope=scope)
        # A browser names the origin of every such request, also when DNS has made it our own.
        if "origin" in headers or "sec-fetch-site" in headers:
            return HTTPStatus.FORBIDDEN, "a web page may change nothing; use siltmq or curl"
        if _is_loopback(scope["server"][0]) and not self._is_ours(headers.get("host", "")):
            return HTTPStatus.FORBIDDEN, "on loopback, ask for localhost or an IP address"
        # No form can send this type, and another site's script would need our consent.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send Content-Type: application/json"
        if "transfer-encoding" in headers:
            return HTTPStatus.LENGTH_REQUIRED, "send the body with a Content-Length"
        return None

    def _is_ours(self, authority: str) -> bool:
        """Somebody else's name may have been pointed at us. An address can't have been."""
        is_bracketed = authority.startswith("[")
        host = authority[1:].partition("]")[0] if is_bracketed else authority.partition(":")[0]
        try:
            ipaddress.ip_address(host)
        except ValueError:
            return host.lower().removesuffix(".") in self._own_names
        return True


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
