"""The pages that list topics, and show one."""

from dataclasses import dataclass
from typing import Self

from fastapi import APIRouter, Request, Response

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.values import GroupList, PartitionOrder, TopicOrder
from siltmq._broker.topics.topic import Topic
from siltmq._errors import RefusedError
from siltmq._http.admission.rules import Calling, needs, needs_login
from siltmq._http.dashboard.frame import page_router, render
from siltmq._http.routes.settings import described_topic

PAGE_ROWS = 50
_PARTITION_ROWS = 64
_GROUP_ROWS = 10


@dataclass(frozen=True)
class TopicHead:
    """What all of a topic's pages show at their top."""

    name: str
    partitions: int
    is_view: bool
    source: str | None
    """A view's, if the caller may describe it."""
    may_read: bool
    may_write: bool
    may_trace: bool

    @classmethod
    def of(cls, caller: Caller, topic: Topic) -> Self:
        name, source = caller.strip(topic.name), caller.strip(topic.source.name)
        may_read = caller.may(Operation.READ, Resource.TOPIC, name)
        is_shown = source != name and caller.sees(Resource.TOPIC, topic.source.name)
        return cls(
            name=name,
            partitions=topic.partition_count,
            is_view=source != name,
            source=source if is_shown else None,
            may_read=may_read,
            may_write=caller.may(Operation.WRITE, Resource.TOPIC, name),
            may_trace=may_read and caller.may(Operation.READ, Resource.TOPIC, source),
        )


def topic_pages(core: BrokerCore) -> APIRouter:
    router = page_router()

    @router.get("/topics")
    @needs_login
    async def topics_page(
        request: Request,
        caller: Calling,
        search: str = "",
        order: TopicOrder = "name",
        after: str | None = None,
    ) -> Response:
        listing = await core.inventory.topics(
            caller, search=search.strip(), order=order, after=after, limit=PAGE_ROWS
        )
        return await render(request, "topics.html", listing=listing, order=order, search=search)

    @router.get("/topics/{topic}")
    @needs(Operation.DESCRIBE, Resource.TOPIC)
    async def topic_page(
        topic: str,
        request: Request,
        caller: Calling,
        order: PartitionOrder = "index",
        after: str | None = None,
    ) -> Response:
        found = core.topics.require(caller.qualify(topic))
        may_see_settings = caller.may(Operation.DESCRIBE_CONFIGS, Resource.TOPIC, topic)
        return await render(
            request,
            "topic.html",
            topic=TopicHead.of(caller, found),
            settings=described_topic(core, found) if may_see_settings else None,
            listing=await core.inventory.partitions(
                caller, topic, order=order, after=after, limit=_PARTITION_ROWS
            ),
            order=order,
            groups=await readers_of(caller, topic),
        )

    async def readers_of(caller: Caller, topic: str) -> GroupList | None:
        """The rest of the page is of most use just when groups have no coordinator."""
        try:
            return await core.inventory.groups(caller, order="lag", limit=_GROUP_ROWS, topic=topic)
        except RefusedError:
            return None

    return router
