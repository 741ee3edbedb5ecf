"""Who may use a route. Each declares that below its path, and one that doesn't is denied to all.

@router.get("/topics/{topic}")
@needs(Operation.DESCRIBE_CONFIGS, Resource.TOPIC)
async def show_topic(topic: str, caller: Calling) -> Described:
    return describe(core.topics.require(caller.qualify(topic)))
"""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

from fastapi import Depends, HTTPException, Request
from starlette.types import Scope

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._http.group_ids import decode_group_id

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])
Check = Callable[[Caller, Mapping[str, str]], None]
"""Given the parameters of the path. Raises RefusedError."""

CALLER_KEY = "siltmq.caller"
NO_RULE = "this route has no rule of access, so nobody may use it"
_CHECKED_KEY = "siltmq.checked_generation"
_RULE_ATTRIBUTE = "siltmq_rule"


def needs(operation: Operation, kind: Resource) -> Callable[[Endpoint], Endpoint]:
    """On the `{topic}` or `{group}` of the path, or on the cluster within the tenant."""

    def check(caller: Caller, path: Mapping[str, str]) -> None:
        if kind == Resource.CLUSTER:
            caller.require(operation, kind)
        elif kind == Resource.TOPIC:
            caller.require(operation, kind, path["topic"])
        else:
            caller.require(operation, kind, decode_group_id(path["group"]))

    return _declaring(check)


def needs_on_broker(operation: Operation) -> Callable[[Endpoint], Endpoint]:
    """For what all tenants share, such as nodes and shards."""
    return _declaring(lambda caller, _: caller.require_on_broker(operation))


def needs_admin(action: str) -> Callable[[Endpoint], Endpoint]:
    """`action` is such as "list tenants"."""
    return _declaring(lambda caller, _: caller.require_admin(action))


def needs_login(endpoint: Endpoint) -> Endpoint:
    """Whoever the login has let in. The route, or the method given its caller, decides the rest."""
    return _declaring(lambda caller, _: None)(endpoint)


def require_create(caller: Caller, topic: str) -> None:
    """As in Kafka, the right on the cluster will do too."""
    if caller.may(Operation.CREATE, Resource.CLUSTER):
        caller.require(Operation.CREATE, Resource.CLUSTER)
    else:
        caller.require(Operation.CREATE, Resource.TOPIC, topic)


def _declaring(check: Check) -> Callable[[Endpoint], Endpoint]:
    def declare(endpoint: Endpoint) -> Endpoint:
        setattr(endpoint, _RULE_ATTRIBUTE, check)
        return endpoint

    return declare


def rule_of(endpoint: object) -> Check | None:
    return getattr(endpoint, _RULE_ATTRIBUTE, None)


def is_checked(scope: Scope) -> bool:
    return _CHECKED_KEY in scope


async def enforce(request: Request) -> None:
    """A dependency of every route. One with large bodies also calls it before it reads any."""
    scope, caller = request.scope, caller_of(request)
    if scope.get(_CHECKED_KEY) != caller.generation:
        if (check := rule_of(scope.get("endpoint"))) is None:
            raise HTTPException(HTTPStatus.FORBIDDEN, NO_RULE)
        check(caller, request.path_params)
        scope[_CHECKED_KEY] = caller.generation


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope[CALLER_KEY]
    return caller


# Coroutines, since FastAPI runs any other dependency on a thread.
async def _calling(request: Request) -> Caller:
    return caller_of(request)


Calling = Annotated[Caller, Depends(_calling)]
"""The type of a route's parameter that is to have its caller."""
