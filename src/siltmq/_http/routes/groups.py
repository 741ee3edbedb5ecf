"""The routes that show where a group stands, and move it."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field, model_validator

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.core import BrokerCore
from siltmq._broker.groups.offsets.bookmarks import MAX_PARTITIONS, Bookmark, Scope, missing_group
from siltmq._broker.groups.offsets.resetting import NewKind, OffsetMove, Target
from siltmq._http.admission.rules import Calling, needs
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import MAX_INT32, MAX_INT64, MomentMs, Text
from siltmq._http.group_ids import GroupId
from siltmq._http.listing import respond
from siltmq._http.refusals import REFUSALS

GroupType = Literal["classic", "consumer", "share"]
Index = Annotated[int, Field(ge=0, le=MAX_INT32)]


class PartitionState(BaseModel):
    topic: str
    partition: int
    offset: int | None = Field(description="The group is done with all before it.")
    start_offset: int
    end_offset: int
    lag: int | None = Field(description="How many offsets the group is not done with.")
    leased: int | None = Field(description="In a work queue, the messages that are out.")
    waiting: int | None = Field(description="In a work queue, those that wait for a retry.")


class GroupState(BaseModel):
    type: GroupType
    state: str
    members: int = Field(description="Kafka clients. Those that receive over HTTP are not members.")
    partitions: list[PartitionState]


class Resetting(Body):
    topic: Text | None = Field(None, description="By default, all that the group has offsets in.")
    partitions: list[Index] | None = Field(None, min_length=1, max_length=MAX_PARTITIONS)
    to: Literal["start", "end"] | None = None
    to_offset: int | None = Field(None, ge=0, le=MAX_INT64, description="Or the nearest there is.")
    to_time: MomentMs | None = Field(None, description="The first message at or after it.")
    dry_run: bool = False
    create_as: NewKind | None = Field(None, description="For a group that may not exist yet.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.to, self.to_offset, self.to_time].count(None) != 2:
            raise ValueError("give one of to, to_offset and to_time")
        return self

    def target(self) -> Target:
        if self.to_offset is not None:
            return Target("offset", self.to_offset)
        return Target(self.to) if self.to else Target("time", self.to_time or 0)


class PartitionMove(BaseModel):
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int


class GroupReset(BaseModel):
    type: GroupType
    members: int = Field(description="With any, only a dry run is allowed.")
    dry_run: bool
    partitions: list[PartitionMove]


def group_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1/groups/{group}", route_class=RoomyRoute, responses=REFUSALS)

    @router.get("", response_model=GroupState)
    @needs(Operation.DESCRIBE, Resource.GROUP)
    async def show_group(
        group: GroupId,
        caller: Calling,
        topic: str | None = None,
        partition: Annotated[list[Index] | None, Query(description="It may repeat.")] = None,
    ) -> Response:
        """A group of any kind: its state, and its offset and lag in each partition."""
        group, scope = caller.qualify(group), scope_of(caller, Operation.DESCRIBE, topic, partition)
        kind, state, members, bookmarks = await core.bookmarks.of(group, scope)
        if not kind:
            raise missing_group(group)
        head = {"type": kind, "state": state, "members": members}
        return await _respond(head, bookmarks, PartitionState)

    @router.post("/reset", response_model=GroupReset)
    @needs(Operation.READ, Resource.GROUP)
    async def reset_group(group: GroupId, wanted: Resetting, caller: Calling) -> Response:
        """Move a group to a time, an offset, the start or the end. 409 while it has members."""
        scope = scope_of(caller, Operation.READ, wanted.topic, wanted.partitions)
        with nullcontext() if wanted.dry_run else caller.act("reset group", group):
            kind, members, moves = await core.resetter.reset(
                caller.qualify(group),
                scope,
                wanted.target(),
                is_dry_run=wanted.dry_run,
                create_as=wanted.create_as,
            )
        head = {"type": kind, "members": members, "dry_run": wanted.dry_run}
        return await _respond(head, moves, PartitionMove)

    return router


def scope_of(
    caller: Caller, operation: Operation, topic: str | None, partitions: list[int] | None
) -> Scope:
    if topic is None:
        return Scope(None, partitions, caller.reach(operation, Resource.TOPIC))
    caller.require(operation, Resource.TOPIC, topic)
    return Scope(caller.qualify(topic), partitions)


async def _respond(
    head: Mapping[str, object], partitions: Sequence[Bookmark | OffsetMove], model: type[BaseModel]
) -> Response:
    names = list(model.model_fields)
    spelled = (each._replace(topic=strip(each.topic)) for each in partitions)
    rows = ({name: getattr(each, name) for name in names} for each in spelled)
    return await respond({**head, "partitions": rows})
