"""Turns passwords into SCRAM's verifiers, on a thread.

A password is its UTF-8 bytes, without SASLprep, since that is what Kafka and its clients hash.
"""

import asyncio
import hashlib
import hmac
import secrets
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from siltmq._broker.access.model import Mechanism, Verifier
from siltmq._errors import ErrorCode, RefusedError

MIN_ITERATIONS = 4096
MAX_ITERATIONS = 16_384
"""Kafka's range."""
SALT_BYTES = 24
_MAX_WAITING = 4096
_MAX_WAITING_EACH = 512


def verifier_of(mechanism: Mechanism, iterations: int, salt: bytes, salted: bytes) -> Verifier:
    name = mechanism.hash_name
    stored_key = hashlib.new(name, hmac.digest(salted, b"Client Key", name)).digest()
    return Verifier(iterations, salt, stored_key, hmac.digest(salted, b"Server Key", name))


class Hasher:
    """One hash at a time, and hosts take turns, so that a flood delays others little."""

    def __init__(self, iterations: int) -> None:
        self.iterations = iterations
        self._thread = ThreadPoolExecutor(1, "siltmq-password")
        self._turns: dict[str, asyncio.Lock] = {}
        self._waiting: Counter[str] = Counter()
        self._waiting_count = 0

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    async def new_verifiers(self, password: str, host: str) -> dict[Mechanism, Verifier]:
        return {
            each: await self.derive(
                each, password, secrets.token_bytes(SALT_BYTES), self.iterations, host
            )
            for each in Mechanism
        }

    async def derive(
        self, mechanism: Mechanism, password: str, salt: bytes, iterations: int, host: str
    ) -> Verifier:
        own = self._waiting[host]
        if own >= _MAX_WAITING_EACH or (own and self._waiting_count >= _MAX_WAITING):
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "too many logins are waiting")
        self._waiting[host] += 1
        self._waiting_count += 1
        arguments = mechanism.hash_name, password.encode(errors="surrogatepass"), salt, iterations
        try:
            async with self._turns.setdefault(host, asyncio.Lock()):
                loop = asyncio.get_running_loop()
                salted = await loop.run_in_executor(self._thread, hashlib.pbkdf2_hmac, *arguments)
        finally:
            self._waiting_count -= 1
            self._waiting[host] -= 1
            if not self._waiting[host]:
                del self._waiting[host], self._turns[host]
        return verifier_of(mechanism, iterations, salt, salted)
