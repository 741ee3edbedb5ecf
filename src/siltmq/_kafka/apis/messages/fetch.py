"""Fetch: stored batches from some partitions, waiting a while if there are none."""

import asyncio
from collections.abc import Awaitable

from siltmq._broker.access.caller import Operation
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Api, Context, Reply
from siltmq._kafka.rights import Rule, on_topic
from siltmq._kernels.fetch_wire import Request, write_refusal, write_response
from siltmq._kernels.reads import Reads

_READ_TOPIC = on_topic(Operation.READ)
_UNCOUNTED_BYTES = 256 << 10


def handle(context: Context, body: memoryview, version: int) -> Awaitable[Reply]:
    request = Request(body, version)
    try:
        session_id, reads = context.fetch_sessions.resolve(request, context.caller)
    except RefusedError as refusal:
        return _refuse(version, refusal.code)
    # Not the request itself, which would hold its buffer for as long as the poll lasts.
    limits = request.min_bytes, request.max_bytes, request.max_wait_ms
    return _answer(context, limits, version, session_id, reads)


async def _refuse(version: int, code: ErrorCode) -> Reply:
    return write_refusal(version, code)


async def _answer(
    context: Context, limits: tuple[int, int, int], version: int, session_id: int, reads: Reads
) -> Reply:
    budget, (min_bytes, max_bytes, max_wait_ms) = context.budget, limits
    if reads.memory_bytes > _UNCOUNTED_BYTES:
        # Under the task's name, by which the listener finds a poll that hoards memory.
        budget.charge_until_answered(asyncio.current_task(), reads.memory_bytes)
    plan = await context.broker.messages.fetcher.fetch(
        reads,
        routes=context.routes_to(_READ_TOPIC.operation),
        min_bytes=min_bytes,
        max_bytes=context.throttle.fetch_allowance(max_bytes),
        max_wait_ms=max_wait_ms,
        max_copied_bytes=budget.reply_allowance,
        before_copy=budget.reserve_copy,
    )
    if context.broker.tracer.topics:
        context.broker.traces.note_fetch(plan, context)
    throttle_ms = context.throttle.note_fetched(plan.size, plan.records)
    return write_response(plan, version, session_id, throttle_ms)


API = Api(
    1,
    "Fetch",
    4,
    17,
    flexible_from=12,
    handle=handle,
    rule=Rule(each=[_READ_TOPIC]),
    only_reads=True,
)
