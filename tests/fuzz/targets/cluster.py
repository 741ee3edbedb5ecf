"""What nodes say to each other. The frames that they copy are with those of a segment."""

from contextlib import suppress

from siltmq._cluster.links import messages
from siltmq._cluster.links.handshake import NodeCredentials, StrangerError
from siltmq._errors import MalformedError
from tests.fuzz.inputs import RAW, SEALED, exact, sealing, sized
from tests.fuzz.target import target

_NONCE = bytes(16)


def _seeds():
    for message in (
        messages.Ping(),
        messages.Challenge(_NONCE),
        NodeCredentials("another secret", 2, 7).prove("dialler", _NONCE, 1, _NONCE),
        messages.Call(1, "method", ("t", b"k", None, 0.5, {1: (2, 3)})),
        messages.Follow(2, 1, 5, 9, 1 << 40, ((4, 0), (5, 99)), 0, False),
        messages.Frames(2, 1, 1 << 40, 0),
    ):
        yield SEALED + messages.encode(message)[4:]
    yield RAW + messages.encode(message) + b"frames"


@target(_seeds)
def node_message(data):
    """Anybody can send one before it has proved to be a node, and none may pass for that proof."""
    seals, data = sealing(data)
    try:
        message, _ = messages.decode(exact(sized(data) if seals else data))
    except MalformedError:
        return False
    with suppress(StrangerError):
        NodeCredentials("secret", 1, 7).check("dialler", message, _NONCE)
        raise AssertionError("a stranger was taken for a node")
    return True
