"""A message that its consumer could not handle: it is retried, or becomes a dead letter."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.messages.lookup import Query
from siltmq._broker.pulling.retrying import Failure, Spot
from siltmq._broker.work.letters import Death
from siltmq._errors import RefusedError
from siltmq._rocketmq import ids, names, rights
from siltmq._rocketmq.delays import level_delay_ms, number_in
from siltmq._rocketmq.finding import Found, message_at, message_with_derived_id, messages_matching
from siltmq._rocketmq.message import Message, from_record, to_record
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command, Response
from siltmq._rocketmq.system_properties import ORIGIN_ID, RETRY_TOPIC

_FIRST_LEVEL = 3
_SEARCH_S = 1.0
_MAX_TIMES = (1 << 31) - 1
_EXHAUSTED, _REJECTED = "no tries are left", "rejected by its consumer"


async def send_back(connection: Connection, request: Command) -> Response:
    """After an error, the client sends its own copy, which comes to `store_resent`."""
    core, caller, group = connection.core, request.caller, request.group("group")
    physical, level = request.integer("offset"), request.integer("delayLevel")
    limit = request.integer("maxReconsumeTimes", core.pulling.retries.max_deliveries(group) - 1)
    if (found := await message_at(core, caller, physical)) is None:
        raise RemotingError(ResponseCode.SYSTEM_ERROR, f"there is no message at {physical}")
    message = _message_of(found)
    message.system.setdefault(RETRY_TOPIC, names.wire_topic(found.topic.name))
    message.system.setdefault(ORIGIN_ID, ids.offset_message_id(connection.store_host, physical))
    is_exhausted = message.reconsume_times >= limit
    message.reconsume_times = min(max(0, message.reconsume_times) + 1, _MAX_TIMES)
    failure = _failure(connection, group, message, Spot(*found[:3]))
    core.limits.note_produced(caller, len(message.body))
    if is_exhausted or level < 0:
        await _bury(core, caller, failure, message, found, _REJECTED if level < 0 else _EXHAUSTED)
    else:
        await core.pulling.retries.retry(failure, _delay_ms(core, failure, level))
    return Response()


async def store_resent(
    connection: Connection,
    caller: Caller,
    group: str,
    message: Message,
    max_reconsume_times: int | None,
) -> Spot:
    """A message that was sent to the group's topic of retries. Raises RefusedError."""
    core, level = connection.core, number_in(message.system, "DELAY") or 0
    times, limit = message.reconsume_times, max_reconsume_times
    if limit is None:
        limit = core.pulling.retries.max_deliveries(group) - 1
    # The orderly consumer of Java's 4.9 client leaves the last failure out of its count.
    if level == _FIRST_LEVEL + times and times >= limit:
        times = message.reconsume_times = min(times + 1, _MAX_TIMES)
    failure = _failure(connection, group, message, None)
    if times > limit:
        return await _bury(core, caller, failure, message, None, _EXHAUSTED)
    if level <= 0:
        return await core.pulling.retries.retry(failure, 0)
    is_usual = level == _FIRST_LEVEL + times - 1
    return await core.pulling.retries.retry(
        failure, _delay_ms(core, failure, 0 if is_usual else level)
    )


def _message_of(found: Found) -> Message:
    return from_record(found.record, ids.derived_id(*found[:3]), is_classic=True)


def _failure(connection: Connection, group: str, message: Message, read: Spot | None) -> Failure:
    copy = to_record(message, connection.core.clock())
    return Failure(group, copy, max(1, message.reconsume_times), read, connection)


def _delay_ms(core: BrokerCore, failure: Failure, level: int) -> int:
    """Level 0 leaves it to the broker."""
    own_ms = None if level else core.pulling.retries.backoff_ms(failure.group, failure.deliveries)
    level = level or _FIRST_LEVEL + failure.deliveries - 1
    return level_delay_ms(core.settings, level) if own_ms is None else own_ms


async def _bury(
    core: BrokerCore,
    caller: Caller,
    failure: Failure,
    message: Message,
    read: Found | None,
    reason: str,
) -> Spot:
    """The letter names the original, and not the last copy."""
    if read is None or read.topic.name == core.pulling.retries.topic_name(failure.group):
        read = await _original_of(core, caller, message)
    facts = failure.group, failure.deliveries, reason
    if read:
        origin = read.topic.name, read.partition, read.offset
        death = Death(*origin, *facts, str(read.topic.id), read.record.timestamp)
    else:
        name = _original_topic(caller, message) or core.pulling.retries.topic_name(failure.group)
        topic = core.topics.get(name)
        death = Death(name, -1, -1, *facts, str(topic.id) if topic else "", message.born_ms)
    return await core.pulling.retries.bury(failure, death)


async def _original_of(core: BrokerCore, caller: Caller, message: Message) -> Found | None:
    # A letter without its place is better than none, or than one that its client sends again.
    with suppress(RefusedError, TimeoutError):
        async with (
            asyncio.timeout(_SEARCH_S),
            aclosing(_candidates(core, caller, message)) as candidates,
        ):
            async for found in candidates:
                if found and _message_of(found).id == message.id:
                    return found
    return None


async def _candidates(
    core: BrokerCore, caller: Caller, message: Message
) -> AsyncGenerator[Found | None, None]:
    """A client's own copy names its original by the unique id, and not by the offset id."""
    if (physical := ids.physical_offset_in(message.system.get(ORIGIN_ID, ""))) is not None:
        yield await message_at(core, caller, physical)
    if message.id and (topic := core.topics.get(_original_topic(caller, message) or "")):
        yield await message_with_derived_id(core, topic, message.id)
        query = Query(key=message.id.encode(errors="surrogateescape"), limit=1)
        async for found in messages_matching(core, topic, query):
            yield found


def _original_topic(caller: Caller, message: Message) -> str | None:
    """The client has written that name, so it counts only if the client may read the topic."""
    try:
        name = rights.topic_of(caller, message.system.get(RETRY_TOPIC, ""))
    except RefusedError:
        return None
    return name if rights.may_use(caller, Operation.READ, name) else None
