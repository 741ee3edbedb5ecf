"""DescribeCluster: the nodes that are alive, and on request those that are down."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated

from siltmq._broker.access.caller import Resource
from siltmq._errors import ErrorCode
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int8, Int32, Since
from siltmq._kafka.rights import ANY_USER, NOT_ASKED


class EndpointType(IntEnum):
    BROKER = 1
    CONTROLLER = 2


@dataclass(slots=True, kw_only=True)
class Request:
    include_cluster_authorized_operations: bool
    endpoint_type: Annotated[Int8, Since(1)] = EndpointType.BROKER
    include_fenced_brokers: Annotated[bool, Since(2)] = False


@dataclass(slots=True)
class Node:
    broker_id: Int32
    host: str
    port: Int32
    rack: str | None
    is_fenced: Annotated[bool, Since(2)] = False


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    endpoint_type: Annotated[Int8, Since(1)] = EndpointType.BROKER
    cluster_id: str = ""
    controller_id: Int32 = -1
    brokers: list[Node]
    cluster_authorized_operations: Int32 = NOT_ASKED


@api(
    60,
    "DescribeCluster",
    versions=(0, 2),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=ANY_USER,
)
async def describe_cluster(context: Context, request: Request, version: int) -> Response:
    if request.endpoint_type != EndpointType.BROKER:
        return _wrong_endpoint(request.endpoint_type)
    broker = context.broker
    down = broker.nodes.down() if request.include_fenced_brokers else []
    return Response(
        cluster_id=broker.cluster_id,
        controller_id=broker.nodes.controller(),
        brokers=[
            Node(each.id, *context.address_of(each), each.rack, is_fenced=each in down)
            for each in sorted(broker.nodes.alive() + down)
        ],
        cluster_authorized_operations=(
            rights.authorized_operations(context.caller, Resource.CLUSTER)
            if request.include_cluster_authorized_operations
            else NOT_ASKED
        ),
    )


def _wrong_endpoint(endpoint_type: int) -> Response:
    known = endpoint_type == EndpointType.CONTROLLER
    code = ErrorCode.MISMATCHED_ENDPOINT_TYPE if known else ErrorCode.UNSUPPORTED_ENDPOINT_TYPE
    return Response(error_code=code, error_message="there are only broker endpoints", brokers=[])


API = describe_cluster
