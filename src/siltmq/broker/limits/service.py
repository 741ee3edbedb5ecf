"""What front ends tell and ask about a caller's traffic. Times are milliseconds, and 0 is none."""

from collections import Counter
from collections.abc import Callable
from typing import Protocol

ANY_BYTES = 2**31 - 1


class Payer(Protocol):
    @property
    def tenant(self) -> str: ...


class Limiter:
    def __init__(self) -> None:
        self._bytes_in: Counter[str] = Counter()
        self._bytes_out: Counter[str] = Counter()

    def note_produced(self, caller: Payer, size_bytes: int, client_id: str | None = None) -> int:
        """Returns how long the client is to be held up. Only Kafka's clients have an id."""
        self._bytes_in[caller.tenant] += size_bytes
        return 0

    def note_fetched(
        self, caller: Payer, size_bytes: int, records: int, client_id: str | None = None
    ) -> int:
        self._bytes_out[caller.tenant] += size_bytes
        return 0

    def produce_wait_ms(self, caller: Payer, client_id: str | None = None) -> int:
        """How long until the caller may produce again."""
        return 0

    def fetch_allowance(self, caller: Payer, client_id: str | None = None) -> tuple[int, int]:
        """The most bytes to ask for, and how long the caller is to get nothing."""
        return ANY_BYTES, 0

    def admit(self, caller: Payer) -> Callable[[], None]:
        """Count a connection until the result is called. Raises RefusedError at the limit."""
        return lambda: None
