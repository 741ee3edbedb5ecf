"""FindCoordinator: which broker keeps the groups and the transactions."""

from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int8, Int32, Name, Since, Until
from siltmq._kafka.rights import Rule, on_group, on_transactional_id

_DESCRIBE_GROUP = on_group(Operation.DESCRIBE)
_DESCRIBE_ID = on_transactional_id(Operation.DESCRIBE)
_GROUP, _TRANSACTION = 0, 1
_NEEDS = {_GROUP: _DESCRIBE_GROUP, _TRANSACTION: _DESCRIBE_ID}


@dataclass(slots=True, kw_only=True)
class Request:
    key: Annotated[Name, Until(3)]
    key_type: Annotated[Int8, Since(1)] = _GROUP
    coordinator_keys: Annotated[list[Name], Since(4)]


@dataclass(slots=True, kw_only=True)
class Coordinator:
    key: Name
    node_id: Int32 = -1
    host: str = ""
    port: Int32 = -1
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: Annotated[ErrorCode, Until(3)]
    error_message: Annotated[str | None, Since(1), Until(3)]
    node_id: Annotated[Int32, Until(3)]
    host: Annotated[str, Until(3)]
    port: Annotated[Int32, Until(3)]
    coordinators: Annotated[list[Coordinator], Since(4)]


@api(
    10,
    "FindCoordinator",
    versions=(0, 4),
    flexible_from=3,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_GROUP, _DESCRIBE_ID]),
)
async def find_coordinator(context: Context, request: Request, version: int) -> Response:
    single = _locate(context, request.key_type, request.key) if version < 4 else Coordinator(key="")
    return Response(
        error_code=single.error_code,
        error_message=single.error_message,
        node_id=single.node_id,
        host=single.host,
        port=single.port,
        coordinators=[_locate(context, request.key_type, key) for key in request.coordinator_keys],
    )


def _locate(context: Context, key_type: int, key: str) -> Coordinator:
    try:
        _check_served(key_type)
        rights.require(context.caller, _NEEDS[key_type], key)
        node = context.broker.nodes.coordinator()
    except RefusedError as refusal:
        return Coordinator(
            key=key, error_code=refusal.code, error_message=reason_for_client(refusal)
        )
    host, port = context.address_of(node)
    return Coordinator(key=key, node_id=node.id, host=host, port=port)


def _check_served(key_type: int) -> None:
    if key_type not in _NEEDS:
        raise RefusedError(ErrorCode.INVALID_REQUEST, f"key type {key_type} is not served")


API = find_coordinator
