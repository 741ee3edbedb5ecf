"""Changes a group's own settings. They are in the catalog, so any node can show them.

As in Kafka, they may be set before the group exists, and they outlive it.
"""

import asyncio
from collections.abc import Awaitable, Callable

from siltmq._broker.access.names import tenant_of
from siltmq._broker.catalog.records import group_record
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups.limits import check_group_id
from siltmq._broker.journal import JournalWriter
from siltmq._broker.topics.topic import Change
from siltmq._config import Settings, normalize_group_overrides
from siltmq._errors import ErrorCode, RefusedError

ConfigureGroup = Callable[[str, Change, bool], Awaitable[None]]


class GroupSettingsEditor:
    def __init__(self, settings: Settings, catalog: Catalog, journal: JournalWriter) -> None:
        self._settings = settings
        self._stored = catalog.group_overrides
        self._ceilings = catalog.ceilings
        self._journal = journal
        self._changing = asyncio.Lock()

    async def configure(self, group_id: str, change: Change, validate_only: bool) -> None:
        check_group_id(group_id)
        async with self._changing:
            old = self._stored.get(group_id, {})
            new = normalize_group_overrides(self._settings, change(old))
            if new and not old and len(self._stored) >= self._settings.max_groups:
                raise RefusedError(ErrorCode.POLICY_VIOLATION, "max.groups groups have settings")
            tenant = tenant_of(group_id)
            if new and not old and self._ceilings.limit(tenant, "groups") is not None:
                own = list(map(tenant_of, self._stored)).count(tenant)
                self._ceilings.check(tenant, "groups", own + 1)
            if new != old and not validate_only:
                await self._journal.append([group_record(group_id, new)])
