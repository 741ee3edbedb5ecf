"""The topics as one caller has them: those of its tenant, and among these what it has rights on."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import NamedTuple
from uuid import UUID

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import topic_ranges
from siltmq._broker.catalog.state import pages
from siltmq._broker.parts import Parts
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kernels.route import Route
from siltmq._kernels.route_table import RouteTable
from siltmq._kernels.scoped_routes import ScopedRoutes

# For a caller whose rights depend on a topic's name. Past this, the rules are asked again.
_REMEMBERED_TOPICS = 16_384


class Totals(NamedTuple):
    topics: int
    partitions: int
    name_bytes: int


def routes_for(parts: Parts, caller: Caller, operation: Operation) -> ScopedRoutes:
    """For kernels. It follows the topics and the rules, so a connection keeps it."""

    def judge(name: str) -> str | None:
        return caller.qualify(name) if caller.allows(operation, Resource.TOPIC, name) else None

    catalog, allows_all = parts.catalog, partial(caller.may_all, operation, Resource.TOPIC)
    return ScopedRoutes(
        catalog.routes, caller.prefix, catalog.access, allows_all, judge, _REMEMBERED_TOPICS
    )


def own_topic_with_id(parts: Parts, caller: Caller, topic_id: UUID) -> Topic | None:
    topic = parts.topics.get_by_id(topic_id)
    return topic if topic and caller.owns(topic.name) else None


def own_pages(parts: Parts, caller: Caller, first_name: str = "") -> Iterator[list[Route]]:
    """Its tenant's, in name order. Other tenants' topics cost nothing."""
    return tenant_pages(parts.catalog.routes, caller.tenant, first_name)


def tenant_pages(routes: RouteTable, tenant: str, first_name: str = "") -> Iterator[list[Route]]:
    for start, end in topic_ranges(tenant):
        for page in pages(routes, max(start, first_name)):
            if page[-1].name >= end:
                yield [route for route in page if route.name < end]
                break
            yield page


def own_topics(parts: Parts, caller: Caller) -> Iterator[Topic]:
    return (Topic(route) for page in own_pages(parts, caller) for route in page)


async def described_pages(
    parts: Parts, caller: Caller, first_name: str = ""
) -> AsyncIterator[list[Route]]:
    """Those that it may describe."""
    may, cut = partial(caller.may, Operation.DESCRIBE, Resource.TOPIC), len(caller.prefix)
    for page in own_pages(parts, caller, first_name):
        if caller.is_admin or (
            caller.prefix and caller.may_all(Operation.DESCRIBE, Resource.TOPIC)
        ):
            yield page
        else:
            yield [route for route in page if may(route.name[cut:])]
            await asyncio.sleep(0)


async def own_totals(parts: Parts, caller: Caller) -> Totals:
    """For setting aside the memory of a reply."""
    table = parts.catalog.routes
    if not caller.prefix and len(parts.catalog.access.tenants) == 1:
        return Totals(len(table), table.partition_count, table.name_bytes)
    topics = partitions = name_bytes = 0
    for page in own_pages(parts, caller):
        if topics:
            await asyncio.sleep(0)
        topics += len(page)
        partitions += sum(map(len, page))
        name_bytes += sum([len(route.name) for route in page])
    return Totals(topics, partitions, name_bytes)


async def delete_own_topic(parts: Parts, caller: Caller, qualified: str) -> None:
    """The caller's right has been checked. Raises RefusedError."""
    try:
        with caller.act("delete topic", caller.strip(qualified)):
            await parts.topics.delete(qualified)
    except RefusedError as refusal:
        raise RefusedError(refusal.code, why_not_deleted(caller, refusal)) from None


def why_not_deleted(caller: Caller, refusal: RefusedError) -> str:
    """It names the topic's views only to a caller that could list them."""
    has_views = refusal.code == ErrorCode.POLICY_VIOLATION
    if has_views and not caller.may_all(Operation.DESCRIBE, Resource.TOPIC):
        return "delete the topic's views first"
    return reason_for_client(refusal)
