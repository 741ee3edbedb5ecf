"""Each end of a wire proves that it knows the cluster's secret, without sending it.

Over TLS a proof holds for that connection alone, so someone in between can't pass it on.
"""

import asyncio
import hmac
import secrets
from typing import NamedTuple

from siltmq._cluster.links.messages import Challenge, Message, Proof, decode, encode
from siltmq._cluster.links.network import Wire
from siltmq._errors import MalformedError

_NONCE_BYTES = 16
_MAX_MESSAGE_BYTES = 256


class StrangerError(Exception):
    """The other end is no node of this cluster, or not the one that was dialled."""


class NodeCredentials(NamedTuple):
    secret: str
    node: int
    run: int
    binding: bytes = b""

    def sign(self, role: str, proof: Proof, to_node: int, their_nonce: bytes) -> bytes:
        text = f"{role} {proof.node} {proof.run} {to_node} {their_nonce.hex()} {proof.nonce.hex()}"
        if self.binding:
            text += f" {self.binding.hex()}"
        return hmac.digest(self.secret.encode(), text.encode(), "sha256")

    def prove(self, role: str, nonce: bytes, to_node: int, their_nonce: bytes) -> Proof:
        proof = Proof(self.node, self.run, nonce, b"")
        return proof._replace(signature=self.sign(role, proof, to_node, their_nonce))

    def check(self, role: str, proof: Message, nonce: bytes) -> Proof:
        if not isinstance(proof, Proof) or list(map(type, proof)) != [int, int, bytes, bytes]:
            raise StrangerError("it gave no proof")
        if not hmac.compare_digest(proof.signature, self.sign(role, proof, self.node, nonce)):
            raise StrangerError(
                "it doesn't know the cluster's secret, took us for another node, or is a relay"
            )
        return proof


async def as_dialler(wire: Wire, me: NodeCredentials, node: int) -> Proof:
    """Raises StrangerError or ConnectionError."""
    me = me._replace(binding=wire.binding)
    challenge, nonce = await _next_message(wire), secrets.token_bytes(_NONCE_BYTES)
    if not isinstance(challenge, Challenge) or not isinstance(challenge.nonce, bytes):
        raise StrangerError("it gave no challenge")
    wire.send(encode(me.prove("dialler", nonce, node, challenge.nonce)))
    proof = me.check("listener", await _next_message(wire), nonce)
    if proof.node != node:
        raise StrangerError(f"it is node {proof.node}")
    return proof


async def as_listener(wire: Wire, me: NodeCredentials) -> Proof:
    """Raises StrangerError or ConnectionError. The dialler goes on only after this has returned."""
    me, nonce = me._replace(binding=wire.binding), secrets.token_bytes(_NONCE_BYTES)
    wire.send(encode(Challenge(nonce)))
    proof = me.check("dialler", await _next_message(wire), nonce)
    wire.send(encode(me.prove("listener", nonce, proof.node, proof.nonce)))
    return proof


async def _next_message(wire: Wire) -> Message:
    arrived: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()

    def take(data: memoryview | None = None) -> None:
        if not arrived.done():
            arrived.set_result(None if data is None else bytes(data))

    wire.max_message_bytes, wire.on_message, wire.on_close = _MAX_MESSAGE_BYTES, take, take
    if (data := await arrived) is None:
        raise ConnectionResetError("it hung up")
    try:
        return decode(memoryview(data))[0]
    except MalformedError as error:
        raise StrangerError(str(error)) from None
