"""DescribeAcls: there are no access rules, said in the one way that every console tolerates."""

from dataclasses import dataclass

from siltmq.errors import ErrorCode
from siltmq.kafka.api import Context, api
from siltmq.kafka.codec import Int8, Int32


@dataclass(slots=True, kw_only=True)
class Request:
    resource_type_filter: Int8
    resource_name_filter: str | None
    pattern_type_filter: Int8
    principal_filter: str | None
    host_filter: str | None
    operation: Int8
    permission_type: Int8


@dataclass(slots=True, kw_only=True)
class Rule:
    principal: str
    host: str
    operation: Int8
    permission_type: Int8


@dataclass(slots=True, kw_only=True)
class Resource:
    resource_type: Int8
    resource_name: str
    pattern_type: Int8
    acls: list[Rule]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode
    error_message: str | None
    resources: list[Resource]


@api(29, "DescribeAcls", versions=(1, 3), flexible_from=2, request=Request, response=Response)
async def describe_acls(context: Context, request: Request, version: int) -> Response:
    return Response(
        error_code=ErrorCode.SECURITY_DISABLED,
        error_message="siltmq has no access rules: every client may do everything",
        resources=[],
    )


API = describe_acls
