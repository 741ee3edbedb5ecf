"""What the three config APIs share: the resources they name, and how a change is answered."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, Protocol, TypeVar

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.access.names import strip
from siltmq._broker.access.setting_rights import guard_group_change, guard_topic_change
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.topic import check_name
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context
from siltmq._kafka.codec import Int8, Int32, Name
from siltmq._kafka.outcomes import run_distinct
from siltmq._kafka.rights import Rule, on_broker, on_group, on_topic

Overrides = Mapping[str, str]

_PLACES = on_topic, on_group, on_broker
DESCRIBE_RULE = Rule(each=[on(Operation.DESCRIBE_CONFIGS) for on in _PLACES])
# Read is for a view's source, and Write for a group's dead-letter topic.
_OPENED = on_topic(Operation.READ), on_topic(Operation.WRITE)
ALTER_RULE = Rule(each=[*(on(Operation.ALTER_CONFIGS) for on in _PLACES), *_OPENED])


class ResourceType(IntEnum):
    TOPIC = 2
    BROKER = 4
    GROUP = 32


class NamedConfig(Protocol):
    name: str
    value: str | None


class Alteration(Protocol):
    resource_type: int
    resource_name: str

    @property
    def configs(self) -> Sequence[NamedConfig]: ...


A = TypeVar("A", bound=Alteration)


@dataclass(slots=True, kw_only=True)
class AlterResult:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    resource_type: Int8
    resource_name: Name


@dataclass(slots=True, kw_only=True)
class AlterResponse:
    throttle_time_ms: Int32 = 0
    responses: list[AlterResult]


def require_right(caller: Caller, operation: Operation, resource_type: int, name: str) -> None:
    """`check_resource` refuses any other type."""
    if resource_type == ResourceType.TOPIC:
        rights.require(caller, on_topic(operation), name)
    elif resource_type == ResourceType.GROUP:
        rights.require(caller, on_group(operation), name)
    elif resource_type == ResourceType.BROKER:
        caller.require_on_broker(operation)


def check_resource(broker: BrokerCore, resource_type: int, name: str) -> None:
    """Refuse all but a topic, a group, this broker, and the unnamed one that stands for all."""
    if resource_type == ResourceType.TOPIC:
        check_name(name)
    elif resource_type == ResourceType.GROUP:
        if not strip(name):
            raise _invalid("the group id is empty")
    elif resource_type != ResourceType.BROKER:
        raise _invalid(
            f"only topics, groups and brokers have settings, not resource type {resource_type}"
        )
    elif strip(name) not in ("", str(broker.node_id)):
        raise _invalid(f"this is broker {broker.node_id}, not {strip(name)!r}")


def required_value(name: str, value: str | None) -> str:
    if value is None:
        raise _invalid(f"{name} needs a value")
    return value


async def alter_each(
    context: Context,
    alterations: Sequence[A],
    change: Callable[[A, Overrides], Overrides],
    *,
    validate_only: bool,
    is_deletion: Callable[[Any], bool] = lambda config: False,
) -> AlterResponse:
    """Give each topic or group the overrides that `change` makes of its current ones."""
    broker, caller = context.broker, context.caller

    async def alter(asked: A) -> AlterResult:
        _check_form(asked, is_deletion)
        require_right(caller, Operation.ALTER_CONFIGS, asked.resource_type, asked.resource_name)
        check_resource(broker, asked.resource_type, asked.resource_name)
        if asked.resource_type == ResourceType.BROKER:
            # It has no overrides. Tools that clear a throttle delete some, which does no harm.
            if not all(map(is_deletion, asked.configs)):
                raise _unchangeable([config.name for config in asked.configs])
        else:
            is_group = asked.resource_type == ResourceType.GROUP
            configure = broker.configure_group if is_group else broker.topics.configure
            guard = guard_group_change if is_group else guard_topic_change
            name, action = (
                asked.resource_name,
                f"change {'group' if is_group else 'topic'} settings",
            )
            with nullcontext() if validate_only else caller.act(action, strip(name)):
                await configure(name, guard(caller, partial(change, asked)), validate_only)
        return AlterResult(resource_type=asked.resource_type, resource_name=asked.resource_name)

    results = await run_distinct(
        alterations, alter, _refused, subject=lambda each: (each.resource_type, each.resource_name)
    )
    return AlterResponse(responses=results)


def _check_form(asked: Alteration, is_deletion: Callable[[Any], bool]) -> None:
    if asked.resource_type == ResourceType.TOPIC and not strip(asked.resource_name):
        raise _invalid("the defaults for all topics are the broker's settings")
    names = [config.name for config in asked.configs]
    if len(set(names)) < len(names):
        raise _invalid("a setting is named more than once")
    for config in asked.configs:
        if not is_deletion(config):
            required_value(config.name, config.value)


def _unchangeable(names: list[str]) -> RefusedError:
    return _invalid(
        f"{', '.join(names)} can't be changed while the broker runs: "
        "restart it with --set, or with a new settings file"
    )


def _refused(asked: Alteration, error: RefusedError) -> AlterResult:
    return AlterResult(
        error_code=error.code,
        error_message=reason_for_client(error),
        resource_type=asked.resource_type,
        resource_name=asked.resource_name,
    )


def _invalid(message: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_REQUEST, message)
