"""Produce: append one batch to each of some partitions."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.transactions import Claim
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Api, Context, Reply
from siltmq._kafka.rights import Rule, on_topic, on_transactional_id
from siltmq._kernels.produce_wire import Requests

_WRITE_TOPIC = on_topic(Operation.WRITE)
_ALL_REPLICAS = -1

API = Api(
    0,
    "Produce",
    3,
    12,
    flexible_from=9,
    handle=None,
    rule=Rule(whole=[on_transactional_id(Operation.WRITE)], each=[_WRITE_TOPIC]),
)


def handle_together(
    context: Context, requests: Requests, on_stored: Callable[[], None]
) -> Awaitable[Reply]:
    """The reply is the whole response to each request, and the buffer is free on return.

    A future means that the batches are in the log, so later requests may start. A coroutine means
    that they are still being checked, and it calls `on_stored` when later requests may start.
    """
    writes, acks = requests.writes, requests.acks
    claim = _claim_of(context.caller, requests)
    requests.qualify(context.routes_to(_WRITE_TOPIC.operation))
    if acks not in (0, 1, _ALL_REPLICAS):
        writes.refuse(ErrorCode.INVALID_REQUIRED_ACKS)
    reply: asyncio.Future[Reply] = asyncio.Future()
    throttle_ms = context.throttle.note_produced(requests.size)

    def answer() -> None:
        if reply.cancelled():
            return
        if acks:
            reply.set_result(requests.write_responses(throttle_ms))
        elif writes.refused:
            # Closing the connection is the only way to tell a client that expects no reply.
            reply.set_exception(RefusedError(ErrorCode.INVALID_REQUEST, "an acks=0 write failed"))
        else:
            reply.set_result([])

    messages, all_replicas = context.broker.messages, acks == _ALL_REPLICAS
    if messages.append(writes, all_replicas, answer, claim, context):
        return reply
    storing = partial(messages.append_slowly, writes, all_replicas, answer, claim, context)
    return _finish_slowly(context, requests, storing, on_stored, reply)


def _claim_of(caller: Caller, requests: Requests) -> Claim:
    if (name := requests.transactional_id) is None:
        return Claim(caller=caller)
    version = requests.version
    if not caller.allows(Operation.WRITE, Resource.TRANSACTIONAL_ID, name):
        requests.writes.refuse(ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
        return Claim()
    code = ErrorCode.TRANSACTION_ABORTABLE if version >= 11 else ErrorCode.INVALID_TXN_STATE
    return Claim(
        caller.qualify(name), adds_partitions=version >= 12, stranger_code=code, caller=caller
    )


async def _finish_slowly(
    context: Context,
    requests: Requests,
    store: Callable[[], Awaitable[None]],
    on_stored: Callable[[], None],
    reply: Awaitable[Reply],
) -> Reply:
    context.budget.charge(requests, requests.size)
    try:
        await store()
    finally:
        context.budget.release(requests)
    on_stored()
    return await reply
