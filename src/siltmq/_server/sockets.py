"""Takes the broker's ports."""

import errno
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from siltmq._config import Address
from siltmq._errors import StartupError


def bind(address: Address, purpose: str) -> socket.socket:
    """A socket that holds the port and refuses connections until it is told to listen."""
    with _explained(address, purpose), ExitStack() as on_failure:
        candidates = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        # For a name with both kinds of address, IPv4 is the one that every client tries.
        family, kind, protocol, _, target = min(
            candidates, key=lambda candidate: candidate[0] != socket.AF_INET
        )
        sock = on_failure.enter_context(socket.socket(family, kind, protocol))
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(target)
        sock.setblocking(False)
        on_failure.pop_all()
    return sock


def listen(sock: socket.socket, address: Address, purpose: str) -> None:
    """Fails if another program bound the port too and listened first, which uvloop would hide."""
    with _explained(address, purpose):
        sock.listen()


@contextmanager
def _explained(address: Address, purpose: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise StartupError(f"cannot listen for {purpose} on {address}: {_why(error)}") from None


def _why(error: OSError | UnicodeError) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return "the host name is not known"
    if error.errno == errno.EADDRINUSE:
        return "the port is in use"
    if error.errno == errno.EADDRNOTAVAIL:
        return "that is not an address of this machine"
    return error.strerror or str(error)


def bound_address(sock: socket.socket, asked: Address) -> Address:
    """The host as the user spelled it, and the port that a request for port 0 was given."""
    return Address(asked.host, sock.getsockname()[1])
