"""Tenants, users and quotas, as the catalog holds them. No repr shows a credential."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

Priority = Literal["high", "normal", "low"]


@dataclass(frozen=True)
class Tenant:
    """A limit of None is no limit."""

    name: str
    priority: Priority = "normal"
    produce_bytes_per_s: int | None = None
    fetch_bytes_per_s: int | None = None
    max_stored_bytes: int | None = None
    max_queues: int | None = None
    max_connections: int | None = None
    max_pending_timers: int | None = None
    max_groups: int | None = None
    max_transactional_ids: int | None = None
    cache_share: float | None = None
    """The most of the cache pool that it may hold, above 0 and up to 1."""
    id: str = ""
    """Another tenant of the same name has another."""


class Mechanism(IntEnum):
    """The numbers are Kafka's."""

    SCRAM_SHA_256 = 1
    SCRAM_SHA_512 = 2

    @property
    def sasl_name(self) -> str:
        return self.name.replace("_", "-")

    @property
    def hash_name(self) -> str:
        return "sha256" if self == Mechanism.SCRAM_SHA_256 else "sha512"


@dataclass(frozen=True)
class Verifier:
    """All that is kept of a password, by RFC 5802."""

    iterations: int
    salt: bytes = field(repr=False)
    stored_key: bytes = field(repr=False)
    server_key: bytes = field(repr=False)


Shape = tuple[tuple[Mechanism, tuple[int, int, bool]], ...]
"""What a login shows of a user's verifiers: iterations, the salt's size, and if that is text."""


@dataclass(frozen=True)
class Token:
    id: str
    label: str
    created_ms: int
    expires_ms: int | None
    digest: bytes = field(repr=False)

    def has_expired(self, now_ms: int) -> bool:
        return self.expires_ms is not None and self.expires_ms <= now_ms


@dataclass(frozen=True)
class AccessKey:
    id: str
    """What RocketMQ's clients call the access key. It is no secret."""
    created_ms: int
    sealed_secret: bytes = field(repr=False)


@dataclass(frozen=True)
class User:
    name: str
    tenant: str
    id: str
    """Another user of the same name has another."""
    created_ms: int
    is_admin: bool = False
    verifiers: Mapping[Mechanism, Verifier] = field(default_factory=dict)
    tokens: Mapping[str, Token] = field(default_factory=dict)
    keys: Mapping[str, AccessKey] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        return tuple(
            (mechanism, (each.iterations, len(each.salt), each.salt.isalnum()))
            for mechanism, each in sorted(self.verifiers.items())
        )


class Proof(NamedTuple):
    """How a caller logged in. It holds while the user has that credential."""

    way: Literal["none", "password", "token", "key", "certificate"]
    id: str = ""


class Default(IntEnum):
    """In a quota's entity: every user or client id that has no quota of its own."""

    DEFAULT = 0


DEFAULT = Default.DEFAULT


class QuotaEntity(NamedTuple):
    """None leaves a part out."""

    user: str | Default | None = None
    client_id: str | Default | None = None


PRODUCER_BYTE_RATE = "producer_byte_rate"
CONSUMER_BYTE_RATE = "consumer_byte_rate"
QUOTA_KEYS = PRODUCER_BYTE_RATE, CONSUMER_BYTE_RATE
