"""ListConfigResources: what has settings, which is topics, brokers and some groups."""

import asyncio
from dataclasses import dataclass, field
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.topics.scoped import own_topics, own_totals
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.configs.resources import ResourceType
from siltmq._kafka.codec import Encoded, Int8, Int32, Name, Since, encode_name
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import Rule, on_cluster

_BROKER_LOGGER, _CLIENT_METRICS = 8, 16
_KNOWN_TYPES = frozenset({*ResourceType, _BROKER_LOGGER, _CLIENT_METRICS})
_RESOURCE_BYTES = 4  # without its name


@dataclass(slots=True)
class Request:
    # Version 0 lists only the subscriptions to clients' metrics.
    resource_types: Annotated[list[Int8], Since(1)] = field(
        default_factory=lambda: [_CLIENT_METRICS]
    )


@dataclass(slots=True)
class Resource:
    resource_name: Name
    resource_type: Annotated[Int8, Since(1)] = _CLIENT_METRICS


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    config_resources: list[Resource] | Encoded


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(error_code=why.code, config_resources=[])


@api(
    74,
    "ListConfigResources",
    versions=(0, 1),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_cluster(Operation.DESCRIBE_CONFIGS)]),
    refuse=_refuse_all,
    in_pieces=True,
)
async def list_config_resources(context: Context, request: Request, version: int) -> Response:
    broker, wanted = context.broker, set(request.resource_types) or _KNOWN_TYPES
    if not wanted <= _KNOWN_TYPES:
        return Response(error_code=ErrorCode.UNSUPPORTED_VERSION, config_resources=[])
    resources = LongArray()
    if ResourceType.BROKER in wanted:
        for node in broker.nodes.alive():
            resources.add(_resource(str(node.id), ResourceType.BROKER))
    if ResourceType.TOPIC in wanted:
        totals = await own_totals(broker, context.caller)
        await context.budget.reserve_reply(totals.name_bytes + totals.topics * _RESOURCE_BYTES)
        for topic in own_topics(broker, context.caller):
            if resources.add(_resource(topic.name, ResourceType.TOPIC)):
                await asyncio.sleep(0)
    if ResourceType.GROUP in wanted:
        for group_id in list(filter(context.caller.owns, broker.catalog.group_overrides)):
            if resources.add(_resource(group_id, ResourceType.GROUP)):
                await asyncio.sleep(0)
    return Response(config_resources=resources.finish())


def _resource(name: str, kind: ResourceType) -> bytes:
    """A `Resource`, packed here since there may be a million."""
    return encode_name(name, flexible=True) + bytes((kind, 0))


API = list_config_resources
