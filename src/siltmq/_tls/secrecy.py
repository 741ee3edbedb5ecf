"""What TLS says about one connection."""

import asyncio
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

STATE_KEY = "secrecy"
"""Under which an HTTP request's state has that of its connection."""


class Secrecy(NamedTuple):
    is_encrypted: bool = False
    certificate_name: str | None = None
    """The common name of a client certificate that `tls.ca.file` vouches for."""


def secrecy_of(transport: asyncio.BaseTransport) -> Secrecy:
    """Final from `connection_made` on, since a protocol meets its transport after the handshake."""
    tls: ssl.SSLObject | None = transport.get_extra_info("ssl_object")
    if tls is None:
        return Secrecy()
    verified: dict[str, Any] = tls.getpeercert() or {}
    parts = (part for group in verified.get("subject", ()) for part in group)
    names = [value for kind, value in parts if kind == "commonName"]
    # Of two names, the authority may have checked either one.
    return Secrecy(True, names[0] if len(names) == 1 else None)


def secrecy_in(scope: Mapping[str, Any]) -> Secrecy:
    """Of an ASGI request's connection."""
    found: Secrecy = scope.get("state", {}).get(STATE_KEY, Secrecy())
    return found
