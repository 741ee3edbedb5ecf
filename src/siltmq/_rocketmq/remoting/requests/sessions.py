"""Heartbeats, leaving, a group's members, and the check of a filter."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.groups.limits import check_client_id
from siltmq._broker.pulling import Member, Subscription
from siltmq._errors import RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._rocketmq import rights
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.node.consumers import Line
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command, Response
from siltmq._rocketmq.remoting.wire.json_parts import objects_in, text_in
from siltmq._rocketmq.remoting.wire.selections import language_of, selection_of

log = logging.getLogger(__name__)

_MAX_GROUPS = 4096
_OPENED_AT_ONCE = 16
# A client that may leave its subscriptions out needs one more heartbeat to recover from a restart.
_ALWAYS_SUBSCRIPTIONS = {"IS_SUPPORT_HEART_BEAT_V2": False, "IS_SUB_CHANGE": True}


async def heartbeat(connection: Connection, request: Command) -> Response:
    """A group that is refused doesn't keep the client out of its others."""
    body, core, caller = request.json(), connection.core, request.caller
    consumers = objects_in(body, "consumerDataSet", _MAX_GROUPS)
    producers = [
        text_in(each, "groupName") for each in objects_in(body, "producerDataSet", _MAX_GROUPS)
    ]
    client_id, joined, refusals, turns = text_in(body, "clientID"), [], [], Turns()
    if client_id:
        check_client_id(client_id)
    connection.client_id = client_id
    connection.services.producers.join(connection, caller, producers)
    line = Line(connection, caller)
    for consumer in consumers:
        try:
            group = rights.group_of(caller, text_in(consumer, "groupName"))
            await _require_membership(line, group, client_id)
            member = _member_of(line, consumer)
            if body.get("withoutSub") and (known := core.pulling.members.here(group, client_id)):
                member = member._replace(subscriptions=known.subscriptions)
            connection.services.consumers.join(line, group, member)
            joined += [] if member.is_broadcast else [(group, member.is_push)]
            await turns.step(1 + len(member.subscriptions))
        except (RefusedError, RemotingError) as refusal:
            refusals.append(refusal)
    await run_bounded(partial(_open_topics, core), joined, _OPENED_AT_ONCE)
    if consumers:
        await core.pulling.members.settle()
    return Response.refusing(refusals[0]) if refusals else Response(_ALWAYS_SUBSCRIPTIONS)


async def unregister(connection: Connection, request: Command) -> Response:
    if group := request.text("producerGroup", ""):
        connection.services.producers.leave(connection, request.caller, group)
    if request.text("consumerGroup", ""):
        await connection.core.pulling.leave(request.group(), request.text("clientID"))
    return Response()


async def list_members(connection: Connection, request: Command) -> Response:
    wire_group = request.text("consumerGroup")
    if ids := await connection.core.pulling.members.ids_of(request.group()):
        return Response.of_json({"consumerIdList": ids})
    # As RocketMQ. With an empty list, a consumer would give up its queues.
    raise RemotingError(ResponseCode.SYSTEM_ERROR, f"no consumer for this group, {wire_group}")


async def check_filter(connection: Connection, request: Command) -> Response:
    if isinstance(subscription := request.json().get("subscriptionData"), dict):
        language = language_of(text_in(subscription, "expressionType", ""))
        selection_of(language, text_in(subscription, "subString", ""))
    return Response()


async def _require_membership(line: Line, group: str, client_id: str) -> None:
    """A member that has lost its right leaves, so that the others get its queues."""
    members = line.connection.core.pulling.members
    if not line.may_read(group) and members.line_to(group, client_id) == line:
        await members.dismiss(group, client_id)
    rights.require_group(line.caller, Operation.READ, group)


def _member_of(line: Line, consumer: dict[Any, Any]) -> Member:
    connection = line.connection
    return Member(
        client_id=connection.client_id,
        node=connection.core.node_id,
        host=connection.peer.host,
        port=connection.peer.port,
        language=connection.language,
        version=connection.version,
        is_broadcast=text_in(consumer, "messageModel", "") == "BROADCASTING",
        is_push=text_in(consumer, "consumeType", "") == "CONSUME_PASSIVELY",
        start=text_in(consumer, "consumeFromWhere", ""),
        subscriptions=dict(_subscriptions_of(line.caller, consumer)),
    )


def _subscriptions_of(
    caller: Caller, consumer: dict[Any, Any]
) -> Iterator[tuple[str, Subscription]]:
    for each in objects_in(consumer, "subscriptionDataSet"):
        version = each.get("subVersion")
        subscription = Subscription(
            language_of(text_in(each, "expressionType", "")),
            text_in(each, "subString", ""),
            version if isinstance(version, int) and 0 <= version < 1 << 63 else 0,
        )
        with suppress(RefusedError):  # no topic can have that name, as its route has told
            yield rights.topic_of(caller, text_in(each, "topic")), subscription


async def _open_topics(core: BrokerCore, joined: tuple[str, bool]) -> None:
    """Early, since a consumer that finds no route for its retries asks again only after 30 s."""
    group, is_push = joined
    try:
        await core.pulling.retries.open(group)
        if is_push:
            await core.pulling.retries.open_dead_letters(group)
    except RefusedError as refusal:
        log.info("The topics of group %r are not made yet: %s", group, refusal)
