"""What a caller may do with a topic or a group. Names are qualified, as the broker has them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from siltmq._broker.access.caller import Caller, Operation, Resource, refusal
from siltmq._broker.core import BrokerCore
from siltmq._errors import RefusedError
from siltmq._rocketmq import names

_BY_THE_GROUPS_RIGHT = Operation.DESCRIBE, Operation.READ, Operation.DELETE


def topic_of(caller: Caller, wire_name: str) -> str:
    """It checks no right. Raises RefusedError, as do most here."""
    return caller.qualify(names.topic_of(wire_name))


def group_of(caller: Caller, wire_name: str) -> str:
    """Of consumers or of producers. It checks no right."""
    return caller.qualify(names.group_of(wire_name))


def may_use(caller: Caller, operation: Operation, topic: str) -> bool:
    """Nothing is recorded."""
    name = caller.own_name(topic)
    return name is not None and caller.may(operation, *_resource_of(caller, operation, name))


def require_topic(caller: Caller, operation: Operation, topic: str) -> None:
    if (name := caller.own_name(topic)) is None:
        raise refusal(Resource.TOPIC, operation)
    caller.require(operation, *_resource_of(caller, operation, name))


def require_group(caller: Caller, operation: Operation, group: str) -> None:
    caller.require(operation, Resource.GROUP, caller.strip(group))


def require_creation(caller: Caller, topic: str) -> None:
    """As in Kafka, the right on the cluster stands for that on every name."""
    if caller.may(Operation.CREATE, Resource.CLUSTER):
        caller.require(Operation.CREATE, Resource.CLUSTER)
    else:
        caller.require(Operation.CREATE, Resource.TOPIC, caller.strip(topic))


def may_transact(caller: Caller, producer_group: str) -> bool:
    """A producer group is a transactional id."""
    name = caller.own_name(producer_group)
    return name is not None and caller.may(Operation.WRITE, Resource.TRANSACTIONAL_ID, name)


def require_transactions(caller: Caller, producer_group: str) -> None:
    caller.require(Operation.WRITE, Resource.TRANSACTIONAL_ID, caller.strip(producer_group))


@asynccontextmanager
async def while_allowed(core: BrokerCore, check: Callable[[], None]) -> AsyncIterator[None]:
    """The block is cut short, with the refusal that `check` raises after a change of rules."""
    refusals: list[RefusedError] = []
    scope = asyncio.timeout(None)

    def review() -> None:
        try:
            check()
        except RefusedError as error:
            refusals.append(error)
            stop_reviewing()
            scope.reschedule(0)

    stop_reviewing = core.access.on_change(review)
    try:
        async with scope:
            yield
    except TimeoutError:
        if refusals:
            raise refusals[0] from None
        raise
    finally:
        stop_reviewing()


def _resource_of(caller: Caller, operation: Operation, name: str) -> tuple[Resource, str]:
    """As in RocketMQ, a group's retries and dead letters go with it, unless a rule denies them."""
    if name.startswith(names.GROUP_TOPIC_PREFIXES) and operation in _BY_THE_GROUPS_RIGHT:
        group = name.partition(".")[2]
        is_denied = caller.forbids(operation, Resource.TOPIC, name)
        if group and not is_denied and caller.may(operation, Resource.GROUP, group):
            return Resource.GROUP, group
    return Resource.TOPIC, name
