"""Kafka's client quotas. Those of a tenant concern only its own users."""

import math
from collections.abc import Mapping
from itertools import product

from siltmq._broker.access import checks
from siltmq._broker.access.acls import check_same_tenant, require_alter
from siltmq._broker.access.caller import ANONYMOUS, Caller
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.model import DEFAULT, QUOTA_KEYS, QuotaEntity
from siltmq._broker.access.records import quota_record
from siltmq._broker.access.rules import Operation, Resource
from siltmq._broker.access.state import AccessState
from siltmq._broker.journal import Record
from siltmq._errors import invalid_request

MAX_QUOTAS = 50_000
MAX_QUOTAS_OF_TENANT = 5000


class Quotas:
    def __init__(self, state: AccessState, editor: AccessEditor) -> None:
        self._state = state
        self._editor = editor

    def find(self, caller: Caller, client_id: str, key: str) -> tuple[QuotaEntity, float] | None:
        """The quota that applies, in Kafka's order, and who shares it within the tenant."""
        if not (own := self._state.quotas.get(caller.tenant)):
            return None
        name = caller.user or ANONYMOUS
        for user, client in product((name, DEFAULT, None), (client_id, DEFAULT, None)):
            if (rate := own.get(QuotaEntity(user, client), {}).get(key)) is not None:
                sharers = None if user is None else name, None if client is None else client_id
                return QuotaEntity(*sharers), rate
        return None

    def of_tenant(self, tenant: str) -> Mapping[QuotaEntity, Mapping[str, float]]:
        """For the broker's own use."""
        return self._state.quotas.get(tenant, {})

    def describe(self, caller: Caller) -> dict[QuotaEntity, Mapping[str, float]]:
        caller.require(Operation.DESCRIBE_CONFIGS, Resource.CLUSTER)
        return dict(self._state.quotas.get(caller.tenant, {}))

    async def alter(
        self,
        caller: Caller,
        entity: QuotaEntity,
        changes: Mapping[str, float | None],
        validate_only: bool = False,
    ) -> None:
        """None removes a value."""

        def plan() -> list[Record]:
            require_alter(caller, Operation.ALTER_CONFIGS)
            own = self._state.quotas.get(caller.tenant, {})
            merged = {**own.get(entity, {}), **changes}
            values = {key: float(value) for key, value in merged.items() if value is not None}
            if values and entity not in own:
                if isinstance(entity.user, str):
                    check_same_tenant(self._state, caller, entity.user)
                checks.check_room(len(own) + 1, MAX_QUOTAS_OF_TENANT, "quotas in a tenant")
                count = sum(map(len, self._state.quotas.values()))
                checks.check_room(count + 1, MAX_QUOTAS, "quotas")
            is_change = values != own.get(entity, {}) and not validate_only
            return [quota_record(caller.tenant, entity, values)] if is_change else []

        require_alter(caller, Operation.ALTER_CONFIGS)
        _check(entity, changes)
        if validate_only:
            await self._editor.change(plan)
            return
        user, client_id = ("<default>" if part is DEFAULT else part for part in entity)
        with caller.act("alter quota", user, client_id=client_id, values=dict(changes)):
            await self._editor.change(plan)


def _check(entity: QuotaEntity, changes: Mapping[str, float | None]) -> None:
    if entity == (None, None):
        raise invalid_request("a quota is for a user, a client id, or both")
    for part in entity:
        if isinstance(part, str):
            checks.check_text(part, "a quota's user or client id")
    for key, value in changes.items():
        if key not in QUOTA_KEYS:
            raise invalid_request(f"the quotas are {' and '.join(QUOTA_KEYS)}")
        if value is not None and not (
            math.isfinite(value) and 1 <= value < 2**63 and value % 1 == 0
        ):
            raise invalid_request(f"{key} is a whole number from 1")
