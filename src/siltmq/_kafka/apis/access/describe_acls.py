"""DescribeAcls: the rules of the caller's tenant that a filter picks."""

from collections.abc import Sequence
from dataclasses import dataclass

from siltmq._broker.access.rules import Operation, Resource
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.access.acl_filters import Filter, matcher_of
from siltmq._kafka.codec import Int8, Int32
from siltmq._kafka.rights import Need, Rule


@dataclass(slots=True)
class Entry:
    principal: str
    host: str
    operation: Int8
    permission_type: Int8


@dataclass(slots=True)
class Described:
    resource_type: Int8
    resource_name: str
    pattern_type: Int8
    acls: list[Entry]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    resources: Sequence[Described] = ()


@api(
    29,
    "DescribeAcls",
    versions=(1, 3),
    flexible_from=2,
    request=Filter,
    response=Response,
    rule=Rule(whole=[Need(Operation.DESCRIBE, Resource.CLUSTER)]),
)
async def describe_acls(context: Context, request: Filter, version: int) -> Response:
    try:
        acls = filter(matcher_of(request), context.broker.access.acls.describe(context.caller))
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    found: dict[tuple[int, str, int], list[Entry]] = {}
    for acl in acls:
        entry = Entry(acl.principal, acl.host, acl.operation, acl.permission)
        found.setdefault((acl.kind, acl.name, acl.pattern), []).append(entry)
    return Response(resources=[Described(*resource, each) for resource, each in found.items()])


API = describe_acls
