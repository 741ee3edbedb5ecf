"""What etcd's errors and a connection's failures mean, and how to tell the operator."""

import os
import ssl
from collections.abc import Iterator
from http import HTTPStatus

import httpx

from siltmq._cluster.membership.store import DeniedError, UnreachableError


class BusyError(UnreachableError):
    """The member may soon do better, as after an election."""


class LoginNeededError(UnreachableError):
    """There is no token, or it is no longer good."""


class RejectedError(UnreachableError):
    """etcd works and will not do this. Another member would say the same."""


class AuthOffError(RejectedError):
    pass


class HistoryCompactedError(RejectedError):
    pass


class NoLeaseError(RejectedError):
    pass


_TOO_LARGE = (RejectedError, "the request is too large for its --max-request-bytes")

# By text, as etcd's own client does: the gRPC codes are too coarse, and differ between versions.
_MEANINGS: dict[str, tuple[type[UnreachableError], str]] = {
    "user name is empty": (LoginNeededError, ""),
    "invalid auth token": (LoginNeededError, ""),
    "revision of auth store is old": (LoginNeededError, ""),
    "revision in header is old": (LoginNeededError, ""),
    "authentication is not enabled": (AuthOffError, ""),
    "authentication failed": (DeniedError, "check etcd.user and etcd.password"),
    "permission denied": (DeniedError, "etcd.user needs a role with readwrite on etcd.prefix"),
    "has been compacted": (HistoryCompactedError, ""),
    "lease not found": (NoLeaseError, ""),
    "space exceeded": (RejectedError, "compact and defragment it, then disarm its NOSPACE alarm"),
    "request is too large": _TOO_LARGE,
    "message larger than max": _TOO_LARGE,
    "no leader": (BusyError, ""),
    "leader changed": (BusyError, ""),
    "request timed out": (BusyError, ""),
    "not a primary lessor": (BusyError, ""),
    "proposal dropped": (BusyError, ""),
    "too many requests": (BusyError, ""),
}


def from_message(url: str, message: str) -> UnreachableError:
    said = " ".join(message.removeprefix("etcdserver: ").split())[:200]
    for phrase, (kind, advice) in _MEANINGS.items():
        if phrase in said:
            return kind(f"etcd at {url} says: {said}" + (f"; {advice}" if advice else ""))
    return UnreachableError(f"etcd at {url} says: {said}")


def from_strange_reply(url: str, status: int, body: bytes) -> UnreachableError:
    """The body is never quoted, since some other server may echo a secret."""
    if b"CommonName" in body:
        return DeniedError(
            f"etcd at {url} has auth on, and so its gateway refuses a certificate with a "
            "CommonName; give etcd.cert.file one without, and log in with etcd.user"
        )
    hint = "is that its client URL?"
    if status == HTTPStatus.NOT_FOUND:
        hint = "is that its client URL, and is --enable-grpc-gateway on?"
    return UnreachableError(f"{url} does not answer like etcd (HTTP {status}); {hint}")


def from_connection(url: str, error: Exception) -> UnreachableError:
    why = "the connection ended, or the reply was not HTTP"
    if isinstance(error, httpx.TimeoutException):
        why = "no answer"
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = cause.verify_message.rstrip(".")
            return DeniedError(f"can't trust etcd at {url}: {problem}; see etcd.ca.file")
        if isinstance(cause, ssl.SSLWantReadError):
            continue
        if isinstance(cause, ssl.SSLError):
            reason = (getattr(cause, "reason", None) or "closed").lower().replace("_", " ")
            if "alert" in reason and ("certificate" in reason or "unknown ca" in reason):
                return DeniedError(
                    f"etcd at {url} wants a certificate that it trusts ({reason}); "
                    "see etcd.cert.file"
                )
            return UnreachableError(f"TLS with etcd at {url} failed: {reason}")
        if isinstance(cause, OSError) and cause.errno:
            why = os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
            break
    return UnreachableError(f"can't reach etcd at {url}: {why}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        if isinstance(error, BaseExceptionGroup):  # One for each address of the host.
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
