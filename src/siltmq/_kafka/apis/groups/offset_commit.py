"""OffsetCommit: store how far a group has read. The reply waits until that is on disk."""

from collections.abc import Awaitable

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.groups import Identity
from siltmq._errors import ErrorCode
from siltmq._kafka.api import Api, Context, Reply
from siltmq._kafka.codec.reader import MAX_ELEMENTS
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._kernels.commit_wire import Request

_READ_TOPIC = on_topic(Operation.READ)


def handle(context: Context, body: memoryview, version: int) -> Awaitable[Reply]:
    return _answer(context, Request(body, version, MAX_ELEMENTS), version)


async def _answer(context: Context, request: Request, version: int) -> Reply:
    groups, caller = context.broker.groups, context.caller
    if not caller.allows(Operation.READ, Resource.GROUP, request.group_id):
        request.commits.refuse(ErrorCode.GROUP_AUTHORIZATION_FAILED)
        return request.write_response()
    group_id = caller.qualify(request.group_id)
    request.qualify(context.routes_to(_READ_TOPIC.operation))
    refusal = await groups.offsets.commit_all(
        group_id,
        Identity(request.member_id, request.instance_id),
        request.generation,
        request.commits,
        request.retention_ms,
        knows_epochs=version >= 9,
    )
    is_missing = refusal is ErrorCode.GROUP_ID_NOT_FOUND and not groups.is_share(group_id)
    if version < 9 and is_missing:
        request.commits.refuse(ErrorCode.ILLEGAL_GENERATION)
    return request.write_response()


API = Api(
    8,
    "OffsetCommit",
    2,
    9,
    flexible_from=8,
    handle=handle,
    rule=Rule(whole=[on_group(Operation.READ)], each=[_READ_TOPIC]),
)
