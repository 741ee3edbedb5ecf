"""Metadata: the brokers, the topics, and who leads each partition. It may create a topic."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.placement.nodes import NO_LEADER, Replicas
from siltmq._broker.topics.scoped import described_pages, own_topic_with_id, own_totals
from siltmq._broker.topics.topic import TRACES_TOPIC, Topic, check_name
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import (
    NO_UUID,
    Encoded,
    Int32,
    Name,
    NullableSince,
    Numbered,
    Since,
    Until,
    encode,
    encode_name,
)
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import NOT_ASKED, Rule, on_topic
from siltmq._kernels.route import Route
from siltmq._loop.turns import Turns

_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)
_CREATE_TOPIC = on_topic(Operation.CREATE)
_FLEXIBLE_FROM = 9
_FIRST_VERSION_WITH_ID = 10
_FIRST_VERSION_BY_ID = 12
_NO_ERROR = bytes(2)
_UNKNOWN = RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
# The most that they take in any version, without a topic's name.
_TOPIC_BYTES, _PARTITION_BYTES = 30, 34
_TOPICS_PER_TURN = 1000
_SHAPES_PER_TURN = 64
_KEPT_SHAPES = 4096


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    topic_id: Annotated[UUID, Since(10)] = NO_UUID
    name: Annotated[Name | None, NullableSince(10)]


@dataclass(slots=True, kw_only=True)
class Request:
    topics: Annotated[list[RequestTopic] | None, NullableSince(1)]
    allow_auto_topic_creation: Annotated[bool, Since(4)] = True
    include_cluster_authorized_operations: Annotated[bool, Since(8), Until(10)] = False
    include_topic_authorized_operations: Annotated[bool, Since(8)] = False


@dataclass(slots=True)
class Node:
    node_id: Int32
    host: str
    port: Int32
    rack: Annotated[str | None, Since(1)]


@dataclass(slots=True, kw_only=True)
class Partition:
    error_code: ErrorCode
    partition_index: Int32 = 0
    leader_id: Int32
    leader_epoch: Annotated[Int32, Since(7)]
    replica_nodes: list[Int32]
    isr_nodes: list[Int32]
    offline_replicas: Annotated[list[Int32], Since(5)]


@dataclass(slots=True, kw_only=True)
class ResponseTopic:
    error_code: ErrorCode = ErrorCode.NONE
    name: Annotated[Name | None, NullableSince(12)]
    topic_id: Annotated[UUID, Since(10)]
    is_internal: Annotated[bool, Since(1)] = False
    partitions: Sequence[Partition] | Numbered[Partition] = ()
    topic_authorized_operations: Annotated[Int32, Since(8)] = NOT_ASKED


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(3)] = 0
    brokers: list[Node]
    cluster_id: Annotated[str | None, Since(2)]
    controller_id: Annotated[Int32, Since(1)]
    topics: list[ResponseTopic] | Encoded
    cluster_authorized_operations: Annotated[Int32, Since(8), Until(10)]


@api(
    3,
    "Metadata",
    versions=(0, 12),
    flexible_from=_FLEXIBLE_FROM,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_TOPIC, _CREATE_TOPIC]),
    in_pieces=True,
)
async def metadata(context: Context, request: Request, version: int) -> Response:
    broker, caller = context.broker, context.caller
    refusals: list[ResponseTopic] = []
    # Version 0 has no null array, so there an empty one asks for every topic.
    if request.topics is None or (version == 0 and not request.topics):
        pages, totals = described_pages(broker, caller), await own_totals(broker, caller)
        size = totals.name_bytes + totals.topics * _TOPIC_BYTES
        size += totals.partitions * _PARTITION_BYTES
    else:
        may_create = request.allow_auto_topic_creation
        routes, refusals = await _look_up(broker, caller, request.topics, may_create, version)
        pages, size = _one_page(routes), sum(map(len, routes)) * _PARTITION_BYTES
    await context.budget.reserve_reply(size)
    topics = await _describe(context, pages, request.include_topic_authorized_operations, version)
    for refusal in refusals:
        if topics.add(encode(refusal, version, version >= _FLEXIBLE_FROM)):
            await asyncio.sleep(0)
    return Response(
        brokers=[
            Node(each.id, *context.address_of(each), each.rack) for each in broker.nodes.alive()
        ],
        cluster_id=broker.cluster_id,
        controller_id=broker.nodes.controller(),
        topics=topics.finish(),
        cluster_authorized_operations=(
            rights.authorized_operations(caller, Resource.CLUSTER)
            if request.include_cluster_authorized_operations
            else NOT_ASKED
        ),
    )


async def _one_page(routes: list[Route]) -> AsyncIterator[list[Route]]:
    yield routes


async def _look_up(
    broker: BrokerCore, caller: Caller, asked: list[RequestTopic], may_create: bool, version: int
) -> tuple[list[Route], list[ResponseTopic]]:
    """Return the topics that exist or were created, each once, and the answers about the rest."""
    routes: dict[str, Route] = {}
    refusals: dict[UUID | str, ResponseTopic] = {}
    missing: dict[str, None] = {}
    turns, is_admin = Turns(_TOPICS_PER_TURN), caller.is_admin
    may_create = may_create and broker.settings.auto_create_topics_enable
    for each in asked:
        wanted = each.name if each.name is not None and each.topic_id == NO_UUID else each.topic_id
        try:
            if not (is_admin or isinstance(wanted, UUID)):
                rights.require(caller, _DESCRIBE_TOPIC, wanted)
            if isinstance(wanted, UUID):
                topic = _by_id(broker, caller, wanted, version)
                routes[topic.name] = topic.route
            elif route := broker.catalog.routes.get(wanted):
                routes[wanted] = route
            else:
                if may_create:
                    rights.require_or_on_cluster(caller, _CREATE_TOPIC, wanted)
                check_name(wanted)
                missing[wanted] = None
        except RefusedError as error:
            refusals[wanted] = _refused(wanted, error)
        await turns.step()

    outcomes = await broker.topics.auto_create_many(list(missing)) if may_create else None
    for index, name in enumerate(missing):
        outcome = outcomes[index] if outcomes else _UNKNOWN
        if outcomes:
            rights.record_outcome(caller, "create topic", name, outcome)
        if isinstance(outcome, Topic):
            routes[name] = outcome.route
        else:
            refusals[name] = _refused(name, outcome)
        await turns.step()
    return list(routes.values()), list(refusals.values())


def _by_id(broker: BrokerCore, caller: Caller, topic_id: UUID, version: int) -> Topic:
    if version < _FIRST_VERSION_BY_ID:
        raise RefusedError(ErrorCode.INVALID_REQUEST)
    topic = own_topic_with_id(broker, caller, topic_id)
    if topic is None:
        raise RefusedError(ErrorCode.UNKNOWN_TOPIC_ID)
    rights.require(caller, _DESCRIBE_TOPIC, topic.name)
    return topic


def _refused(wanted: UUID | str, error: RefusedError) -> ResponseTopic:
    if isinstance(wanted, UUID):
        return ResponseTopic(error_code=error.code, name=None, topic_id=wanted)
    return ResponseTopic(error_code=error.code, name=wanted, topic_id=NO_UUID)


async def _describe(
    context: Context, pages: AsyncIterator[list[Route]], with_rights: bool, version: int
) -> LongArray:
    broker, caller = context.broker, context.caller
    flexible, with_id = version >= _FLEXIBLE_FROM, version >= _FIRST_VERSION_WITH_ID
    head_bytes = len(_NO_ERROR + encode_name("", flexible) + (NO_UUID.bytes if with_id else b""))

    def tail_of(route: Route, operations: int) -> bytes:
        shard_ids = Topic(route).shard_ids()
        templates = {n: _partition(broker.nodes.replicas_of(n)) for n in set(shard_ids)}
        nameless = ResponseTopic(
            name="",
            topic_id=NO_UUID,
            is_internal=route.name == TRACES_TOPIC,
            partitions=Numbered(templates, shard_ids),
            topic_authorized_operations=operations,
        )
        return encode(nameless, version, flexible)[head_bytes:]

    # Topics of the same size in the same shards differ only in their names, ids and rights.
    tails: dict[object, bytes] = {}
    topics, turns, operations = LongArray(), Turns(_SHAPES_PER_TURN), NOT_ASKED
    cut = len(caller.prefix)
    async for routes in pages:
        for route in routes:
            name = route.name
            key: object = name if name == TRACES_TOPIC else route.shape
            if with_rights:
                operations = rights.authorized_operations(caller, Resource.TOPIC, name)
                key = key, operations
            if (tail := tails.get(key)) is None:
                if len(tails) == _KEPT_SHAPES:
                    tails.clear()
                tail = tails[key] = tail_of(route, operations)
                await turns.step()
            head = _NO_ERROR + encode_name(name[cut:], flexible) + (route.id if with_id else b"")
            if topics.add(head, tail):
                await asyncio.sleep(0)
    return topics


def _partition(replicas: Replicas) -> Partition:
    leaderless = replicas.leader == NO_LEADER
    return Partition(
        error_code=ErrorCode.LEADER_NOT_AVAILABLE if leaderless else ErrorCode.NONE,
        leader_id=replicas.leader,
        leader_epoch=replicas.epoch,
        replica_nodes=replicas.assigned,
        isr_nodes=replicas.in_sync,
        offline_replicas=replicas.offline,
    )


API = metadata
