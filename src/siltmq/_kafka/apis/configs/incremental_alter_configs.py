"""IncrementalAlterConfigs: change some of a topic's overrides, and keep the rest."""

from dataclasses import dataclass
from enum import IntEnum
from functools import partial

from siltmq._config import Settings, ValueType, describe_topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.configs.resources import (
    ALTER_RULE,
    AlterResponse,
    Overrides,
    alter_each,
    required_value,
)
from siltmq._kafka.codec import Int8, Name


class Operation(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


@dataclass(slots=True, kw_only=True)
class Config:
    name: str
    config_operation: Int8
    value: str | None


@dataclass(slots=True, kw_only=True)
class Resource:
    resource_type: Int8
    resource_name: Name
    configs: list[Config]


@dataclass(slots=True, kw_only=True)
class Request:
    resources: list[Resource]
    validate_only: bool


@api(
    44,
    "IncrementalAlterConfigs",
    versions=(0, 1),
    flexible_from=1,
    request=Request,
    response=AlterResponse,
    rule=ALTER_RULE,
)
async def incremental_alter_configs(
    context: Context, request: Request, version: int
) -> AlterResponse:
    change = partial(_apply, context.broker.settings)
    return await alter_each(
        context,
        request.resources,
        change,
        validate_only=request.validate_only,
        is_deletion=lambda config: config.config_operation == Operation.DELETE,
    )


def _apply(settings: Settings, resource: Resource, current: Overrides) -> Overrides:
    overrides = dict(current)
    for config in resource.configs:
        match config.config_operation:
            case Operation.SET:
                overrides[config.name] = required_value(config.name, config.value)
            case Operation.DELETE:
                overrides.pop(config.name, None)
            case Operation.APPEND | Operation.SUBTRACT:
                overrides[config.name] = _edit_list(settings, current, config)
            case unknown:
                raise RefusedError(ErrorCode.INVALID_REQUEST, f"there is no operation {unknown}")
    return overrides


def _edit_list(settings: Settings, current: Overrides, config: Config) -> str:
    """Start from the value in force, which may be inherited."""
    named = _items(required_value(config.name, config.value))
    view = next((v for v in describe_topic(settings, current) if v.name == config.name), None)
    if view is None or view.kind != ValueType.LIST:
        raise RefusedError(ErrorCode.INVALID_CONFIG, f"{config.name} is not a list setting")
    items = _items(view.value or "")
    if config.config_operation == Operation.APPEND:
        return ",".join(dict.fromkeys(items + named))
    return ",".join(item for item in items if item not in named)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


API = incremental_alter_configs
