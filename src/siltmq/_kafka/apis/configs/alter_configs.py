"""AlterConfigs: replace all of a topic's overrides."""

from dataclasses import dataclass

from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.configs.resources import (
    ALTER_RULE,
    AlterResponse,
    Overrides,
    alter_each,
    required_value,
)
from siltmq._kafka.codec import Int8, Name


@dataclass(slots=True, kw_only=True)
class Config:
    name: str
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
    33,
    "AlterConfigs",
    versions=(0, 2),
    flexible_from=2,
    request=Request,
    response=AlterResponse,
    rule=ALTER_RULE,
)
async def alter_configs(context: Context, request: Request, version: int) -> AlterResponse:
    return await alter_each(
        context, request.resources, _replace, validate_only=request.validate_only
    )


def _replace(resource: Resource, _current: Overrides) -> Overrides:
    return {config.name: required_value(config.name, config.value) for config in resource.configs}


API = alter_configs
