"""The routes that list topics and their partitions, and give a topic more."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.paging import DEFAULT_LIMIT
from siltmq._broker.inventory.values import (
    HeldList,
    PartitionList,
    PartitionOrder,
    TopicList,
    TopicOrder,
)
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.bodies import Body, RoomyRoute
from siltmq._http.fields import MAX_INT32
from siltmq._http.listing import After, Limit, Search, respond
from siltmq._http.refusals import REFUSALS


class Growing(Body):
    count: int = Field(ge=1, le=MAX_INT32, description="Partitions in all.")


class GrownTopic(BaseModel):
    name: str
    partitions: int


def topic_routes(core: BrokerCore) -> APIRouter:
    router = APIRouter(prefix="/api/v1", route_class=RoomyRoute, responses=REFUSALS)

    @router.get("/topics", response_model=TopicList)
    @needs_login
    async def list_topics(
        caller: Calling,
        search: Search = "",
        order: TopicOrder = "name",
        after: After = None,
        limit: Limit = DEFAULT_LIMIT,
    ) -> Response:
        """The topics that the caller may describe, with their sizes and rates."""
        return await respond(
            await core.inventory.topics(
                caller, search=search, order=order, after=after, limit=limit
            )
        )

    @router.get("/topics/{topic}/partitions", response_model=PartitionList)
    @needs(Operation.DESCRIBE, Resource.TOPIC)
    async def list_partitions(
        topic: str,
        caller: Calling,
        order: PartitionOrder = "index",
        after: After = None,
        limit: Limit = DEFAULT_LIMIT,
    ) -> Response:
        """A topic's partitions, and how evenly they are used."""
        return await respond(
            await core.inventory.partitions(caller, topic, order=order, after=after, limit=limit)
        )

    @router.post("/topics/{topic}/partitions")
    @needs(Operation.ALTER, Resource.TOPIC)
    async def grow_topic(topic: str, wanted: Growing, caller: Calling) -> GrownTopic:
        """Give a topic more partitions. That can't be undone, and keys then go to other ones."""
        await core.inventory.grow(caller, topic, wanted.count)
        return GrownTopic(name=topic, partitions=wanted.count)

    @router.get("/held", response_model=HeldList)
    @needs_login
    async def list_holding_topics(caller: Calling, limit: Limit = DEFAULT_LIMIT) -> Response:
        """The topics with the most delayed and half messages."""
        return await respond(await core.inventory.held(caller, limit=limit))

    return router
