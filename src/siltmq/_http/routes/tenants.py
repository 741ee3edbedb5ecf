"""The routes that make, show, change and delete tenants."""

from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from siltmq._broker.access.model import Priority, Tenant
from siltmq._broker.access.tenants import CHANGEABLE
from siltmq._broker.core import BrokerCore
from siltmq._broker.limits.usage import Usage
from siltmq._http.admission.rules import Calling, needs_admin, needs_login
from siltmq._http.amounts import Count, Rate, Share, Size
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import Deleted, Text
from siltmq._http.listing import respond
from siltmq._http.refusals import REFUSALS


class Limits(Body):
    """Null is no limit."""

    priority: Priority = "normal"
    produce_bytes_per_s: Rate = Field(None, examples=[1_000_000, "10MB/s"])
    fetch_bytes_per_s: Rate = None
    max_stored_bytes: Size = Field(None, examples=["50GiB"])
    max_queues: Count = None
    max_connections: Count = None
    max_pending_timers: Count = None
    max_groups: Count = None
    max_transactional_ids: Count = None
    cache_share: Share = Field(None, examples=[0.25, "25%"])


class NamedTenant(Limits):
    name: Text


class TenantInUse(NamedTenant):
    usage: dict[str, int | dict[str, int]] = Field(description="Of all nodes together.")
    is_complete: bool = Field(description="False if the usage lacks a node that didn't answer.")


class TenantList(BaseModel):
    tenants: list[TenantInUse]


def tenant_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1/tenants", route_class=RoomyRoute, responses=REFUSALS)
    tenants = core.access.tenants

    @router.post("", status_code=HTTPStatus.CREATED, response_model=NamedTenant)
    @needs_admin("create a tenant")
    async def create_tenant(wanted: NamedTenant, caller: Calling) -> dict[str, Any]:
        """Create a tenant. 409 if the name is taken."""
        return _limits_of(await tenants.create(caller, Tenant(**dict(wanted))))

    @router.get("", response_model=TenantList)
    @needs_admin("list tenants")
    async def list_tenants(caller: Calling) -> Response:
        """Every tenant, with its limits and its usage."""
        usages, is_complete = await core.limits.usage.everywhere()
        found = list(tenants.describe_all(caller))
        rows = (_in_use(tenant, usages.get(tenant.name), is_complete) for tenant in found)
        return await respond({"tenants": rows})

    @router.get("/{tenant}", response_model=TenantInUse)
    @needs_login
    async def show_tenant(tenant: str, caller: Calling) -> dict[str, Any]:
        """A tenant's limits and usage. A user may see its own."""
        tenants.describe(caller, tenant)
        usages, is_complete = await core.limits.usage.everywhere(tenant)
        return _in_use(tenants.describe(caller, tenant), usages.get(tenant), is_complete)

    @router.patch("/{tenant}", response_model=NamedTenant)
    @needs_admin("change a tenant")
    async def change_tenant(tenant: str, changes: Limits, caller: Calling) -> dict[str, Any]:
        """Change the limits that are named, at once, and keep the rest."""
        named = {key: value for key, value in changes if key in changes.model_fields_set}
        return _limits_of(await tenants.change(caller, tenant, named))

    @router.delete("/{tenant}")
    @needs_admin("remove a tenant")
    async def delete_tenant(tenant: str, caller: Calling) -> Deleted:
        """With its rules, quotas and groups. 409 while it has users or topics."""
        await tenants.remove(caller, tenant)
        return Deleted(deleted=tenant)

    return router


def _limits_of(tenant: Tenant) -> dict[str, Any]:
    return {key: getattr(tenant, key) for key in ("name", *CHANGEABLE)}


def _in_use(tenant: Tenant, usage: Usage | None, is_complete: bool) -> dict[str, Any]:
    return _limits_of(tenant) | {"usage": (usage or Usage())._asdict(), "is_complete": is_complete}
