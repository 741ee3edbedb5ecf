"""Addresses of pages. They keep the tenant that an administrator is looking at."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, urlencode

from fastapi import Request

from siltmq._broker.access.caller import Caller
from siltmq._http.group_ids import STAND_INS

TENANT_PARAMETER = "tenant"


@dataclass(frozen=True)
class Links:
    path: str
    """Of this page, percent-encoded."""
    query: Mapping[str, str]
    tenant: str | None
    """Only if the address has chosen it."""

    @classmethod
    def of(cls, request: Request, caller: Caller) -> Self:
        query = dict(request.query_params)
        is_chosen = query.pop(TENANT_PARAMETER, None) == caller.tenant
        # With two slashes in front, it would name another host.
        path = "/" + request.scope["raw_path"].decode("latin-1").lstrip("/\\")
        return cls(path, query, caller.tenant if is_chosen else None)

    def to(self, *parts: object, **query: object) -> str:
        """`to("topics", name, order="busiest")`. None and "" are left out of the query."""
        return self._with_query(path_of(*parts), query)

    def here(self, **changes: object) -> str:
        """This page, with some parameters changed, or with None removed."""
        return self._with_query(self.path, {**self.query, **changes})

    def _with_query(self, path: str, query: Mapping[str, object]) -> str:
        given = {TENANT_PARAMETER: self.tenant, **query}
        kept = {name: value for name, value in given.items() if value not in (None, "")}
        return f"{path}?{urlencode(kept)}" if kept else path


def path_of(*parts: object) -> str:
    return "/" + "/".join(STAND_INS.get(str(part)) or quote(str(part), safe="") for part in parts)
