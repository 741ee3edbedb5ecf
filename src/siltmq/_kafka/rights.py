"""The rights that an API needs, and decisions on the qualified names that its handler has."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.topics.topic import TRACES_TOPIC
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

NOT_ASKED = -(2**31)
"""In the place of a reply's authorized operations."""

_NAMES_PER_TURN = 512
_DENIALS = {ErrorCode.TOPIC_AUTHORIZATION_FAILED, ErrorCode.GROUP_AUTHORIZATION_FAILED}
_FIELDS = {Resource.GROUP: "group_id", Resource.TRANSACTIONAL_ID: "transactional_id"}


class Need(NamedTuple):
    operation: Operation
    kind: Resource
    is_on_broker: bool = False
    """It concerns what all tenants share, so only the default tenant's rules can give it."""


class Rule(NamedTuple):
    whole: Sequence[Need] = ()
    """On the cluster, or on the request's `group_id` or `transactional_id`. The dispatcher refuses
    a request that lacks one, and its handler never sees it."""
    each: Sequence[Need] = ()
    """The handler checks these, since it refuses or leaves out single entries."""
    needs_login: bool = True


BEFORE_LOGIN = Rule(needs_login=False)
ANY_USER = Rule()


def on_topic(operation: Operation) -> Need:
    return Need(operation, Resource.TOPIC)


def on_group(operation: Operation) -> Need:
    return Need(operation, Resource.GROUP)


def on_transactional_id(operation: Operation) -> Need:
    return Need(operation, Resource.TRANSACTIONAL_ID)


def on_cluster(operation: Operation) -> Need:
    return Need(operation, Resource.CLUSTER)


def on_broker(operation: Operation) -> Need:
    return Need(operation, Resource.CLUSTER, is_on_broker=True)


def require_whole(caller: Caller, rule: Rule, request: Any) -> None:
    """Raises RefusedError. What a null id means is the handler's to decide."""
    for need in rule.whole:
        if need.is_on_broker:
            caller.require_on_broker(need.operation)
        elif need.kind is Resource.CLUSTER:
            caller.require(need.operation, need.kind)
        elif (name := getattr(request, _FIELDS[need.kind])) is not None:
            require(caller, need, name)


def may(caller: Caller, need: Need, qualified: str) -> bool:
    """For filtering a list: nothing goes to the audit log."""
    name = caller.own_name(qualified)
    return name is not None and caller.may(need.operation, need.kind, name)


def allows(caller: Caller, need: Need, qualified: str) -> bool:
    """For a name from the request."""
    return caller.allows(need.operation, need.kind, strip(qualified))


def require(caller: Caller, need: Need, qualified: str) -> None:
    caller.require(need.operation, need.kind, strip(qualified))


def require_or_on_cluster(caller: Caller, need: Need, qualified: str) -> None:
    """For creating and deleting topics. Only a denial is recorded, since the act will be."""
    is_wide = caller.may(need.operation, Resource.CLUSTER) and qualified != TRACES_TOPIC
    if not (is_wide or may(caller, need, qualified)):
        require(caller, need, qualified)


async def denied_among(caller: Caller, need: Need, qualified: Iterable[str]) -> set[str]:
    denied, turns = set(), Turns(_NAMES_PER_TURN)
    for name in dict.fromkeys(qualified):
        if not allows(caller, need, name):
            denied.add(name)
        await turns.step()
    return denied


def record_outcome(caller: Caller, action: str, qualified: str, outcome: object) -> None:
    """For an act that is done to many at once. A denial has its line already."""
    error = outcome if isinstance(outcome, RefusedError) else None
    if error is None or error.code not in _DENIALS:
        caller.record(action, strip(qualified), error)


def authorized_operations(caller: Caller, kind: Resource, qualified: str | None = None) -> int:
    if qualified is not None:
        return _bits(caller.operations(kind, strip(qualified)))
    return _bits(caller.operations(kind)) if caller.may(Operation.DESCRIBE, kind) else 0


@cache
def _bits(operations: frozenset[Operation]) -> int:
    return sum(1 << operation for operation in operations)
