"""DescribeConfigs: the settings of topics, groups and this broker, and where each comes from."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.access.names import strip
from siltmq._broker.topics.topic import TopicProfile
from siltmq._config import SettingView, describe_broker, describe_group, describe_topic
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.configs.resources import (
    DESCRIBE_RULE,
    ResourceType,
    check_resource,
    require_right,
)
from siltmq._kafka.codec import Int8, Int32, Name, Shared, Since
from siltmq._kafka.outcomes import run_each


@dataclass(slots=True, kw_only=True)
class Resource:
    resource_type: Int8
    resource_name: Name
    configuration_keys: list[str] | None


@dataclass(slots=True, kw_only=True)
class Request:
    resources: list[Resource]
    include_synonyms: bool
    include_documentation: Annotated[bool, Since(3)] = False


@dataclass(slots=True)
class Synonym:
    name: str
    value: str | None
    source: Int8


@dataclass(slots=True, kw_only=True)
class Config:
    name: str
    value: str | None
    read_only: bool
    config_source: Int8
    is_sensitive: bool = False
    synonyms: list[Synonym]
    config_type: Annotated[Int8, Since(3)]
    documentation: Annotated[str | None, Since(3)]


@dataclass(slots=True, kw_only=True)
class Result:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    resource_type: Int8
    resource_name: Name
    configs: list[Config] | Shared[Config]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results: list[Result]


@api(
    32,
    "DescribeConfigs",
    versions=(1, 4),
    flexible_from=4,
    request=Request,
    response=Response,
    rule=DESCRIBE_RULE,
)
async def describe_configs(context: Context, request: Request, version: int) -> Response:
    broker = context.broker

    # Tools ask about every topic at once, and most topics are set up alike.
    @cache
    def topic_configs(
        own: TopicProfile, source: TopicProfile, keys: frozenset[str]
    ) -> Shared[Config]:
        views = describe_topic(broker.settings, own.overrides, source.overrides)
        return _configs(request, views, keys)

    async def describe(resource: Resource) -> Result:
        kind, name = resource.resource_type, resource.resource_name
        require_right(context.caller, Operation.DESCRIBE_CONFIGS, kind, name)
        check_resource(broker, kind, name)
        keys = frozenset(resource.configuration_keys or ())
        if kind == ResourceType.TOPIC:
            topic = broker.topics.require(name)
            configs = topic_configs(topic.profile, topic.source.profile, keys)
        elif kind == ResourceType.GROUP:
            overrides = broker.catalog.group_overrides.get(name, {})
            configs = _configs(request, describe_group(broker.settings, overrides), keys)
        else:
            # The unnamed broker holds what was changed at run time, which nothing can be.
            configs = _configs(
                request, describe_broker(broker.settings) if strip(name) else [], keys
            )
        return Result(resource_type=kind, resource_name=name, configs=configs)

    return Response(results=await run_each(_merge_repeats(request.resources), describe, _refused))


def _merge_repeats(resources: list[Resource]) -> list[Resource]:
    """One entry per resource, with every key that was asked for. No keys means all of them."""
    merged: dict[tuple[int, str], Resource] = {}
    for resource in resources:
        first = merged.setdefault((resource.resource_type, resource.resource_name), resource)
        if not resource.configuration_keys:
            first.configuration_keys = None
        elif first is not resource and first.configuration_keys:
            first.configuration_keys += resource.configuration_keys
    return list(merged.values())


def _configs(request: Request, views: list[SettingView], keys: frozenset[str]) -> Shared[Config]:
    return Shared([_config(request, view) for view in views if not keys or view.name in keys])


def _config(request: Request, view: SettingView) -> Config:
    return Config(
        name=view.name,
        value=view.value,
        read_only=view.read_only,
        config_source=view.source,
        is_sensitive=view.is_secret,
        synonyms=[Synonym(*each) for each in view.synonyms] if request.include_synonyms else [],
        config_type=view.kind,
        documentation=view.doc if request.include_documentation else None,
    )


def _refused(resource: Resource, error: RefusedError) -> Result:
    return Result(
        error_code=error.code,
        error_message=reason_for_client(error),
        resource_type=resource.resource_type,
        resource_name=resource.resource_name,
        configs=[],
    )


API = describe_configs
