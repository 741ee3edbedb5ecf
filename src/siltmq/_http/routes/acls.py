"""The routes that list, add and delete a tenant's access rules."""

from http import HTTPStatus
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from siltmq._broker.access import checks
from siltmq._broker.access.caller import Caller
from siltmq._broker.access.rules import (
    ANY,
    CLUSTER_NAME,
    USER_PREFIX,
    Acl,
    Operation,
    Pattern,
    Permission,
    Resource,
)
from siltmq._broker.core import BrokerCore
from siltmq._errors import invalid_request
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import Text
from siltmq._http.refusals import REFUSALS

MAX_RULES = 1000


class Right(Body):
    """A rule, but for whom it concerns."""

    operation: Literal[
        "all",
        "read",
        "write",
        "create",
        "delete",
        "alter",
        "describe",
        "cluster_action",
        "describe_configs",
        "alter_configs",
        "idempotent_write",
        "create_tokens",
        "describe_tokens",
        "two_phase_commit",
    ]
    resource: Literal["topic", "group", "cluster", "transactional_id", "delegation_token", "user"]
    name: Text | None = Field(None, description="`*` is any. The cluster needs none.")
    pattern: Literal["literal", "prefixed"] = "literal"
    permission: Literal["allow", "deny"] = "allow"
    host: Text = Field(ANY, description="An IP address, or `*`.")

    def for_user(self, user: str) -> Acl:
        """Raises RefusedError. A forgotten name must not stand for every name."""
        if self.name is None and self.resource != "cluster":
            raise invalid_request(f"a rule on a {self.resource} needs a name, which may be {ANY}")
        acl = Acl(
            Resource[self.resource.upper()],
            CLUSTER_NAME if self.name is None else self.name,
            Pattern[self.pattern.upper()],
            USER_PREFIX + user,
            self.host,
            Operation[self.operation.upper()],
            Permission[self.permission.upper()],
        )
        return checks.checked_acl(acl)


class Rule(Right):
    user: Text = Field(description="`*` is every user of the tenant.")


class GivenRules(Body):
    acls: list[Rule] = Field(min_length=1, max_length=MAX_RULES)

    def as_acls(self) -> list[Acl]:
        return [rule.for_user(rule.user) for rule in self.acls]


class Rules(BaseModel):
    tenant: str
    acls: list[Rule]


def acl_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1/acls", route_class=RoomyRoute, responses=REFUSALS)
    acls = core.access.acls

    @router.get("", response_model=Rules)
    @needs(Operation.DESCRIBE, Resource.CLUSTER)
    async def list_acls(caller: Calling, user: str | None = None) -> dict[str, Any]:
        """The tenant's rules, or those that name one user."""
        found = acls.describe(caller)
        return _rules(caller, [acl for acl in found if user in (None, _user_of(acl))])

    @router.post("", status_code=HTTPStatus.CREATED, response_model=Rules)
    @needs_login
    async def create_acls(given: GivenRules, caller: Calling) -> dict[str, Any]:
        """Add rules: all of them, or none. It needs Alter on the cluster."""
        await acls.create_all(caller, wanted := given.as_acls())
        return _rules(caller, wanted)

    @router.post("/delete", response_model=Rules)
    @needs_login
    async def delete_acls(given: GivenRules, caller: Calling) -> dict[str, Any]:
        """Delete exactly these rules, and return those that existed. It needs the same."""
        (gone,) = await acls.delete(caller, [set(given.as_acls()).__contains__])
        return _rules(caller, gone)

    return router


def right_in(acl: Acl) -> dict[str, str]:
    return {
        "operation": acl.operation.name.lower(),
        "resource": acl.kind.name.lower(),
        "name": acl.name,
        "pattern": acl.pattern.name.lower(),
        "permission": acl.permission.name.lower(),
        "host": acl.host,
    }


def _user_of(acl: Acl) -> str:
    return acl.principal.removeprefix(USER_PREFIX)


def _rules(caller: Caller, acls: list[Acl]) -> dict[str, Any]:
    return {"tenant": caller.tenant, "acls": [right_in(a) | {"user": _user_of(a)} for a in acls]}
