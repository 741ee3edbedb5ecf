"""What a cluster needs of etcd. Keys are given without the cluster's prefix."""

from collections.abc import AsyncGenerator
from typing import NamedTuple, Protocol

ABSENT = 0
"""The revision to expect of a key that must not exist."""


class Entry(NamedTuple):
    key: str
    value: bytes | None
    """None if the key does not exist."""
    revision: int
    """Of the key's last change. For one that doesn't exist, a revision at which it did not."""


class UnreachableError(Exception):
    """There was no answer. A change that was asked for may have happened, or may yet."""


class DeniedError(UnreachableError):
    """The login, a certificate or a right is wrong, so trying again will hardly help."""


class Store(Protocol):
    """Every call ends within a few seconds, and raises nothing but UnreachableError."""

    async def read_all(self) -> tuple[list[Entry], int]:
        """Every key as of one revision, and that revision. It is never stale."""

    def watch(self, after_revision: int) -> AsyncGenerator[list[Entry], None]:
        """All later changes, in order. It ends by raising, also if that history is compacted."""

    async def swap(
        self, key: str, expected_revision: int, value: bytes | None, lease: int = 0
    ) -> Entry:
        """Set or delete a key if it last changed at that revision. Returns what it holds then."""

    async def grant(self, ttl_s: int) -> int: ...

    async def renew(self, lease: int) -> bool:
        """False if it has expired, and its keys have gone."""

    async def revoke(self, lease: int) -> None: ...

    async def close(self) -> None: ...
