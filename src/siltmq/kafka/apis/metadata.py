"""Metadata: the brokers, the topics, and who leads each partition. It may create a topic."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated
from uuid import UUID

from siltmq.broker.catalog import pages
from siltmq.broker.core import BrokerCore
from siltmq.broker.nodes import NO_LEADER, Replicas
from siltmq.broker.topic import TRACES_TOPIC, Topic, check_name
from siltmq.errors import ErrorCode, RefusedError
from siltmq.kafka.api import Context, api
from siltmq.kafka.codec import (
    NO_UUID,
    Encoded,
    Int32,
    NullableSince,
    Numbered,
    Since,
    Until,
    encode,
    encode_name,
)
from siltmq.kafka.long_array import LongArray
from siltmq.kafka.rights import CLUSTER_OPERATIONS, NOT_ASKED, TOPIC_OPERATIONS
from siltmq.kernels.route import Route
from siltmq.turns import Turns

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
    name: Annotated[str | None, NullableSince(10)]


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
    name: Annotated[str | None, NullableSince(12)]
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
    in_pieces=True,
)
async def metadata(context: Context, request: Request, version: int) -> Response:
    broker = context.broker
    routes: Iterable[Route]
    refusals: list[ResponseTopic] = []
    # Version 0 has no null array, so there an empty one asks for every topic.
    if request.topics is None or (version == 0 and not request.topics):
        table = broker.catalog.routes
        routes = chain.from_iterable(pages(table))
        size = table.name_bytes + len(table) * _TOPIC_BYTES
        size += table.partition_count * _PARTITION_BYTES
    else:
        may_create = request.allow_auto_topic_creation
        routes, refusals = await _look_up(broker, request.topics, may_create, version)
        size = sum(map(len, routes)) * _PARTITION_BYTES
    await context.budget.reserve_reply(size)
    topics = await _describe(broker, routes, request.include_topic_authorized_operations, version)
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
            CLUSTER_OPERATIONS if request.include_cluster_authorized_operations else NOT_ASKED
        ),
    )


async def _look_up(
    broker: BrokerCore, asked: list[RequestTopic], may_create: bool, version: int
) -> tuple[list[Route], list[ResponseTopic]]:
    """Return the topics that exist or were created, each once, and the answers about the rest."""
    routes: dict[str, Route] = {}
    refusals: dict[UUID | str, ResponseTopic] = {}
    missing: dict[str, None] = {}
    turns = Turns(_TOPICS_PER_TURN)
    for each in asked:
        wanted = each.name if each.name is not None and each.topic_id == NO_UUID else each.topic_id
        try:
            if isinstance(wanted, UUID):
                topic = _by_id(broker, wanted, version)
                routes[topic.name] = topic.route
            elif route := broker.catalog.routes.get(wanted):
                routes[wanted] = route
            else:
                check_name(wanted)
                missing[wanted] = None
        except RefusedError as error:
            refusals[wanted] = _refused(wanted, error)
        await turns.step()

    outcomes = await broker.topics.auto_create_many(list(missing)) if may_create else None
    for index, name in enumerate(missing):
        outcome = outcomes[index] if outcomes else _UNKNOWN
        if isinstance(outcome, Topic):
            routes[name] = outcome.route
        else:
            refusals[name] = _refused(name, outcome)
        await turns.step()
    return list(routes.values()), list(refusals.values())


def _by_id(broker: BrokerCore, topic_id: UUID, version: int) -> Topic:
    if version < _FIRST_VERSION_BY_ID:
        raise RefusedError(ErrorCode.INVALID_REQUEST)
    topic = broker.topics.get_by_id(topic_id)
    if topic is None:
        raise RefusedError(ErrorCode.UNKNOWN_TOPIC_ID)
    return topic


def _refused(wanted: UUID | str, error: RefusedError) -> ResponseTopic:
    if isinstance(wanted, UUID):
        return ResponseTopic(error_code=error.code, name=None, topic_id=wanted)
    return ResponseTopic(error_code=error.code, name=wanted, topic_id=NO_UUID)


async def _describe(
    broker: BrokerCore, routes: Iterable[Route], with_rights: bool, version: int
) -> LongArray:
    flexible, with_id = version >= _FLEXIBLE_FROM, version >= _FIRST_VERSION_WITH_ID
    head_bytes = len(_NO_ERROR + encode_name("", flexible) + (NO_UUID.bytes if with_id else b""))

    def tail_of(route: Route) -> bytes:
        shard_ids = Topic(route).shard_ids()
        templates = {n: _partition(broker.nodes.replicas_of(n)) for n in set(shard_ids)}
        nameless = ResponseTopic(
            name="",
            topic_id=NO_UUID,
            is_internal=route.name == TRACES_TOPIC,
            partitions=Numbered(templates, shard_ids),
            topic_authorized_operations=TOPIC_OPERATIONS if with_rights else NOT_ASKED,
        )
        return encode(nameless, version, flexible)[head_bytes:]

    # Topics of the same size in the same shards differ only in their names and ids.
    tails: dict[bytes, bytes] = {}
    topics, turns = LongArray(), Turns(_SHAPES_PER_TURN)
    for route in routes:
        tail = tail_of(route) if route.name == TRACES_TOPIC else tails.get(route.shape)
        if tail is None:
            if len(tails) == _KEPT_SHAPES:
                tails.clear()
            tail = tails[route.shape] = tail_of(route)
            await turns.step()
        head = _NO_ERROR + encode_name(route.name, flexible) + (route.id if with_id else b"")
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
