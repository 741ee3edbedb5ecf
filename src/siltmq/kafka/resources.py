"""What the three config APIs share: the resources they name, and how a change is answered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, TypeVar

from siltmq.broker.core import BrokerCore
from siltmq.broker.topic import check_name
from siltmq.errors import ErrorCode, RefusedError
from siltmq.kafka.codec import Int8, Int32
from siltmq.kafka.outcomes import run_distinct

Overrides = Mapping[str, str]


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
    resource_name: str


@dataclass(slots=True, kw_only=True)
class AlterResponse:
    throttle_time_ms: Int32 = 0
    responses: list[AlterResult]


def check_resource(broker: BrokerCore, resource_type: int, name: str) -> None:
    """Refuse all but a topic, a group, this broker, and the unnamed one that stands for all."""
    if resource_type == ResourceType.TOPIC:
        check_name(name)
    elif resource_type == ResourceType.GROUP:
        if not name:
            raise _invalid("the group id is empty")
    elif resource_type != ResourceType.BROKER:
        raise _invalid(
            f"only topics, groups and brokers have settings, not resource type {resource_type}"
        )
    elif name not in ("", str(broker.node_id)):
        raise _invalid(f"this is broker {broker.node_id}, not {name!r}")


def required_value(name: str, value: str | None) -> str:
    if value is None:
        raise _invalid(f"{name} needs a value")
    return value


async def alter_each(
    broker: BrokerCore,
    alterations: Sequence[A],
    change: Callable[[A, Overrides], Overrides],
    *,
    validate_only: bool,
    is_deletion: Callable[[Any], bool] = lambda config: False,
) -> AlterResponse:
    """Give each topic or group the overrides that `change` makes of its current ones."""

    async def alter(asked: A) -> AlterResult:
        _check_form(asked, is_deletion)
        check_resource(broker, asked.resource_type, asked.resource_name)
        if asked.resource_type == ResourceType.BROKER:
            # It has no overrides. Tools that clear a throttle delete some, which does no harm.
            if not all(map(is_deletion, asked.configs)):
                raise _unchangeable([config.name for config in asked.configs])
        else:
            is_group = asked.resource_type == ResourceType.GROUP
            configure = broker.configure_group if is_group else broker.topics.configure
            await configure(asked.resource_name, lambda old: change(asked, old), validate_only)
        return AlterResult(resource_type=asked.resource_type, resource_name=asked.resource_name)

    results = await run_distinct(
        alterations, alter, _refused, subject=lambda each: (each.resource_type, each.resource_name)
    )
    return AlterResponse(responses=results)


def _check_form(asked: Alteration, is_deletion: Callable[[Any], bool]) -> None:
    if asked.resource_type == ResourceType.TOPIC and not asked.resource_name:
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
        error_message=str(error),
        resource_type=asked.resource_type,
        resource_name=asked.resource_name,
    )


def _invalid(message: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_REQUEST, message)
