"""Whom a client quota is for, as Kafka's requests spell it."""

from collections.abc import Sequence
from dataclasses import dataclass

from siltmq._broker.access.model import DEFAULT, QuotaEntity
from siltmq._errors import ErrorCode, RefusedError

USER, CLIENT_ID, IP = "user", "client-id", "ip"


@dataclass(slots=True, frozen=True)
class Part:
    entity_type: str
    entity_name: str | None
    """None stands for the default."""


def entity_of(parts: Sequence[Part]) -> QuotaEntity:
    """Raises RefusedError."""
    names = {
        each.entity_type: DEFAULT if each.entity_name is None else each.entity_name
        for each in parts
    }
    if len(names) < len(parts):
        raise RefusedError(ErrorCode.INVALID_REQUEST, "a quota's entity names a type twice")
    if names.keys() - {USER, CLIENT_ID}:
        raise RefusedError(ErrorCode.INVALID_REQUEST, "quotas are only for users and client ids")
    return QuotaEntity(names.get(USER), names.get(CLIENT_ID))


def names_in(entity: QuotaEntity) -> dict[str, str | None]:
    """By type. None stands for the default."""
    return {
        kind: name if isinstance(name, str) else None
        for kind, name in ((USER, entity.user), (CLIENT_ID, entity.client_id))
        if name is not None
    }
