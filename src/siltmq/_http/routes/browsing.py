"""The routes that read messages in order, without a group."""

from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from pydantic import BaseModel, Field, PlainValidator

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.browsing import MAX_FOLLOWED, Start
from siltmq._broker.inventory.paging import DEFAULT_LIMIT
from siltmq._broker.inventory.values import Following
from siltmq._broker.messages.lookup import MAX_LIMIT
from siltmq._http.admission.rates import check_fetch_rate
from siltmq._http.admission.rules import Calling, needs
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import MAX_INT32, MAX_INT64, MomentMs, SpanMs, Text, read_moment
from siltmq._http.pages import FoundMessage, Outbox, message_fields
from siltmq._http.polls import MAX_WAIT_MS, LongPolls
from siltmq._http.refusals import REFUSALS
from siltmq._http.routes.groups import Index

_FILTER = "Tags, as in `a || b`, or SQL92 over headers."


def _read_start(given: object) -> Start:
    if given == "start":
        return "start"
    if given == "end":
        return "end"
    try:
        return read_moment(given)
    except ValueError:
        raise ValueError("it must be start, end, or a point in time") from None


def _read_partition(given: object) -> int:
    if isinstance(given, str) and given.isascii() and given.isdigit() and len(given) <= 10:
        return int(given)
    raise ValueError("it must be the number of a partition")


StartField = Annotated[
    Start, PlainValidator(_read_start, json_schema_input_type=Literal["start", "end"] | int | str)
]
PartitionKey = Annotated[int, PlainValidator(_read_partition, json_schema_input_type=str)]


class Follow(Body):
    positions: dict[PartitionKey, Annotated[int, Field(ge=0, le=MAX_INT64)]] = Field(
        {}, max_length=MAX_FOLLOWED, description="By partition, the offset to read from."
    )
    default: StartField = Field("start", description="For partitions without a position.")
    partitions: list[Index] | None = Field(None, min_length=1, max_length=MAX_FOLLOWED)
    wait: SpanMs = Field(0, description="For a first message, up to 60 s.")
    limit: int = Field(DEFAULT_LIMIT, ge=1, le=MAX_LIMIT)
    filter: Text | None = Field(None, description=_FILTER)


class PartitionMessages(BaseModel):
    messages: list[FoundMessage]
    next_offset: int = Field(description="Pass it as `offset` to go on.")
    start_offset: int
    end_offset: int = Field(description="Open transactions begin here.")


class FollowedMessages(BaseModel):
    messages: list[FoundMessage]
    positions: dict[int, int] = Field(description="Pass them back to go on.")
    end_offsets: dict[int, int]
    moved: list[int] = Field(description="Partitions whose position lay outside what they hold.")
    is_complete: bool = Field(description="False while a partition has no leader.")


class _FollowingRoute(RoomyRoute):
    max_members = MAX_FOLLOWED


def browsing_routes(core: BrokerCore, polls: LongPolls, outbox: Outbox) -> APIRouter:
    router = APIRouter(
        prefix="/api/v1/topics/{topic}", route_class=_FollowingRoute, responses=REFUSALS
    )

    @router.get("/partitions/{partition}/messages", response_model=PartitionMessages)
    @needs(Operation.READ, Resource.TOPIC)
    async def read_partition(
        topic: str,
        partition: Annotated[int, Path(ge=0, le=MAX_INT32)],
        caller: Calling,
        offset: Annotated[
            int | None, Query(ge=-MAX_INT64, le=MAX_INT64, description="If negative, from the end.")
        ] = None,
        time: Annotated[MomentMs | None, Query(description="The first at or after it.")] = None,
        limit: Annotated[int, Query(ge=1, le=MAX_LIMIT)] = DEFAULT_LIMIT,
        matching: Annotated[str | None, Query(alias="filter", description=_FILTER)] = None,
    ) -> Response:
        """A partition's committed messages from an offset or a time, oldest first."""
        check_fetch_rate(core, caller)
        found = await core.inventory.read(
            caller, topic, partition, offset=offset, time_ms=time, limit=limit, matching=matching
        )
        outbox.check_room(found.size_bytes)
        return outbox.list_messages(
            map(message_fields, found.messages),
            found.size_bytes,
            next_offset=found.next_offset,
            start_offset=found.start_offset,
            end_offset=found.end_offset,
        )

    @router.post("/read", response_model=FollowedMessages)
    @needs(Operation.READ, Resource.TOPIC)
    async def follow_topic(
        topic: str, wanted: Follow, request: Request, caller: Calling
    ) -> Response:
        """Whole, committed messages of a topic's partitions. It waits for the first, if told to."""
        if wanted.wait > MAX_WAIT_MS:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"wait: at most {MAX_WAIT_MS // 1000}s")
        check_fetch_rate(core, caller)
        follow = partial(
            core.inventory.follow,
            *(caller, topic),
            partitions=wanted.partitions,
            limit=wanted.limit,
            matching=wanted.filter,
        )
        # First without waiting, so that a poll which is cut short still has positions to give.
        found = await follow(positions=wanted.positions, default=wanted.default)
        moved = set(found.moved)

        async def wait(wait_ms: int) -> Sequence[Following]:
            return [await follow(positions=found.positions, wait_ms=wait_ms)] if wait_ms else []

        if wanted.wait and not found.messages:
            may_read = partial(caller.may, Operation.READ, Resource.TOPIC, topic)
            found = next(iter(await polls.poll(request, wanted.wait, wait, may_read)), found)
        outbox.check_room(found.size_bytes)
        return outbox.list_messages(
            map(message_fields, found.messages),
            found.size_bytes,
            positions=found.positions,
            end_offsets=found.end_offsets,
            moved=sorted(moved.union(found.moved)),
            is_complete=found.is_complete,
        )

    return router
