"""Verifiers for users that don't exist, so that a login doesn't tell which do."""

import hashlib
import hmac
import secrets
from string import ascii_lowercase, digits

from siltmq._broker.access.model import Mechanism, Shape, Verifier
from siltmq._broker.access.state import AccessState
from siltmq._broker.access.verifiers import SALT_BYTES

_MAX_SHAPES = 8
_AS_TEXT = ((digits + ascii_lowercase).encode() * 8)[:256]


class Decoys:
    """Kafka's tools choose their own salts and iterations, so a decoy is shaped like some user.

    A name has the same salt on every node and after a restart.
    """

    def __init__(self, state: AccessState, iterations: int) -> None:
        self._state = state
        self._own_shape = iterations, SALT_BYTES, False
        self._key = secrets.token_bytes(32)
        self._generation = -1
        self._common: list[Shape] = []

    def mechanism_of(self, name: str) -> Mechanism:
        """The one that its password would be checked with."""
        return min([mechanism for mechanism, _ in self._shape_of(name)] or Mechanism)

    def verifier_of(self, name: str, mechanism: Mechanism) -> Verifier:
        shapes = dict(self._shape_of(name))
        iterations, salt_bytes, is_text = shapes.get(mechanism, self._own_shape)
        salt = hashlib.shake_256(self._mix(name, mechanism)).digest(salt_bytes)
        key = secrets.token_bytes(hashlib.new(mechanism.hash_name).digest_size)
        return Verifier(iterations, salt.translate(_AS_TEXT) if is_text else salt, key, key)

    def _shape_of(self, name: str) -> Shape:
        """By the highest score, so that a new shape moves few names."""
        if self._generation != self._state.generation:
            counts = self._state.shapes
            self._common = sorted(counts, key=lambda each: (-counts[each], each))[:_MAX_SHAPES]
            self._generation = self._state.generation
        return max(self._common, key=lambda shape: self._mix(name, shape), default=())

    def _mix(self, name: str, purpose: object) -> bytes:
        told = ascii((name, purpose)).encode()
        return hmac.digest(self._state.pepper or self._key, told, hashlib.sha256)
