"""Loads the broker's certificate, and warns of ports that are less safe than they may seem."""

import asyncio
import ipaddress
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from siltmq._clock import system_clock
from siltmq._config import Address, Settings

if TYPE_CHECKING:
    from siltmq._tls.keyring import Keyring

log = logging.getLogger(__name__)


@asynccontextmanager
async def keeping_keyring(settings: Settings, host: str | None) -> AsyncIterator["Keyring | None"]:
    """It follows its files for the length of the block. Raises StartupError."""
    if not settings.tls_cert_file:
        yield None
        return
    from siltmq._tls.keyring import Keyring  # cryptography takes long to import

    keyring = Keyring(settings, system_clock, host if settings.etcd else None)
    following = asyncio.create_task(keyring.follow_files(), name="tls")
    try:
        yield keyring
    finally:
        following.cancel()
        await asyncio.wait([following])


def warn_if_exposed(settings: Settings, sock: socket.socket, address: Address, rights: str) -> None:
    if _is_loopback(sock.getsockname()[0]):
        return
    takes_plaintext = not settings.tls_cert_file or settings.tls_allow_plaintext
    if not settings.auth_required:
        is_vetted = settings.tls_client_auth == "required" and not takes_plaintext
        log.warning(
            "NO LOGIN IS NEEDED: anyone who can reach %s%s can %s, and make users."
            " Set auth.required=true",
            address,
            " with a certificate from tls.ca.file" if is_vetted else "",
            rights,
        )
    elif takes_plaintext:
        log.warning(
            "NO TLS IS NEEDED on %s: passwords, tokens, signed requests and messages can be read"
            " on the network. %s",
            address,
            "Turn tls.allow.plaintext off" if settings.tls_cert_file else "Set tls.cert.file",
        )


def warn_of_plain_etcd(settings: Settings) -> None:
    """Whoever has the cluster's secret can pose as a node, and so needs no login."""
    if not (settings.auth_required or settings.tls_cert_file or settings.etcd_password):
        return
    urls = [each.strip() for each in (settings.etcd or "").split(",") if each.strip()]
    for url in (urlsplit(each if "://" in each else f"http://{each}") for each in urls):
        if url.scheme == "http" and not _is_loopback(url.hostname or ""):
            log.warning(
                "NO TLS TO ETCD at %s: the cluster's secret and etcd.password can be read on the"
                " network. Use https://",
                url.hostname,
            )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"
