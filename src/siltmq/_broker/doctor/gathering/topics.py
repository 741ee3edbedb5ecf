"""What the busiest and the largest topics have lately taken, from all of their leaders."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from siltmq._broker.access.names import strip
from siltmq._broker.catalog.state import pages
from siltmq._broker.doctor.evidence import WINDOW_S, HotPartition, TopicEvidence
from siltmq._broker.doctor.gathering.questions import Questions
from siltmq._broker.doctor.rules.topics import LEAST_HOT_MESSAGES, is_uneven
from siltmq._broker.doctor.sight import Purview
from siltmq._broker.inventory.shared_scans import Scanned
from siltmq._broker.inventory.surveying import routes_at, survey_of, walk_surveys
from siltmq._broker.topics.scoped import tenant_pages
from siltmq._broker.topics.topic import TRACES_TOPIC, Topic
from siltmq._kernels.route import Route

if TYPE_CHECKING:
    from siltmq._broker.core import BrokerCore

TOP_TOPICS = 20
"""By traffic, and again by size, on each node."""
_READS_AT_ONCE = 4
_MOSTLY_NEW = 0.9


class Amount(NamedTuple):
    messages: int
    size_bytes: int
    peak_partition: int
    peak_messages: int


class Part(NamedTuple):
    """Of a topic, in the shards that one node leads."""

    first_queue: int
    partitions: int
    new: Amount
    """Within the window of rates, which is short."""
    stored: Amount


async def rank_topics(core: "BrokerCore", sight: Purview) -> Scanned[list[int]]:
    """On each node. They are given by their first queues."""
    surveys = [survey_of(core.shards, TOP_TOPICS, by_traffic=each) for each in (True, False)]
    work = await walk_surveys(surveys, _pages_in_sight(core, sight))
    return Scanned(list({n for survey in surveys for n, row in survey.kept() if row[3]}), work)


async def measure_topics(core: "BrokerCore", first_queues: Sequence[int]) -> list[Part]:
    """On each node."""
    parts = []
    for route in routes_at(core.catalog.routes, first_queues):
        await walk_surveys([survey := survey_of(core.shards, 0)], [[route]])
        partitions, start, end, size_bytes, new_messages, new_bytes = survey.total
        (most_new, busiest), (_, largest) = survey.peaks
        most = sum(row[2] - row[1] for _, row in survey.partitions(route, [largest]))
        new = Amount(new_messages, new_bytes, busiest, most_new)
        stored = Amount(end - start, size_bytes, largest, most)
        parts.append(Part(route.first_queue, partitions, new, stored))
    return parts


def _pages_in_sight(core: "BrokerCore", sight: Purview) -> Iterator[list[Route]]:
    routes = core.catalog.routes
    if sight.tenant is None:
        return pages(routes, "")
    found = tenant_pages(routes, sight.tenant)
    return ([route for route in page if sight.has_topic(route.name)] for page in found)


async def gather_topics(core: "BrokerCore", sight: Purview, ask: Questions) -> list[TopicEvidence]:
    ranked = await ask.of_nodes(Sequence[int], "rank topics", sight)
    first_queues = sorted({queue for queues in ranked.values() for queue in queues})
    parts: dict[int, dict[int, Part]] = {}
    for node, told in (await ask.of_nodes(Sequence[Part], "measure topics", first_queues)).items():
        for part in told:
            parts.setdefault(part.first_queue, {})[node] = part
    routes, found = iter(routes_at(core.catalog.routes, parts)), []

    async def describe_in_turn() -> None:
        for route in routes:
            if strip(route.name) != TRACES_TOPIC:
                found.append(await _describe(core, Topic(route), parts[route.first_queue], ask))

    await asyncio.gather(*(describe_in_turn() for _ in range(_READS_AT_ONCE)))
    return sorted(filter(None, found), key=lambda topic: (-topic.size_bytes, topic.name))


async def _describe(
    core: "BrokerCore", topic: Topic, parts: dict[int, Part], ask: Questions
) -> TopicEvidence | None:
    by_node = {node: part.new for node, part in parts.items() if part.new.messages}
    stored = {node: part.stored for node, part in parts.items() if part.stored.messages}
    # Rates forget a load within half a minute. What is stored tells of it, if that is mostly new.
    is_quiet = _sum(by_node.values()).messages < LEAST_HOT_MESSAGES
    if is_quiet and await _is_mostly_new(core, topic, _sum(stored.values()), ask):
        by_node = stored
    if not (total := _sum(by_node.values())).messages:
        return None
    place = topic.source_place(total.peak_partition)
    hottest = HotPartition(total.peak_partition, total.peak_messages)
    found = TopicEvidence(
        name=topic.name,
        partitions=topic.partition_count,
        messages=total.messages,
        size_bytes=total.size_bytes,
        hottest=hottest,
        leaders=list(by_node),
        replicas=len(core.nodes.replicas_of(place[0]).in_sync),
        is_sync=topic.settings.flush_mode == "sync",
    )
    # Partitions without a leader, or with a silent one, would look idle.
    if sum(part.partitions for part in parts.values()) < topic.partition_count:
        return found._replace(hottest=hottest._replace(messages=0))
    if is_uneven(found):
        sampled = await ask.of_leader(place[0], HotPartition, "sample", place, *hottest[:2])
        return found._replace(hottest=sampled or hottest)
    return found


async def _is_mostly_new(core: "BrokerCore", topic: Topic, stored: Amount, ask: Questions) -> bool:
    place, since_ms = topic.source_place(stored.peak_partition), core.clock() - 1000 * WINDOW_S
    count = await ask.of_leader(place[0], int, "count since", place, since_ms)
    return (count or 0) >= _MOSTLY_NEW * stored.peak_messages > 0


def _sum(amounts: Iterable[Amount]) -> Amount:
    ranked = sorted([Amount(0, 0, 0, 0), *amounts], key=lambda each: each.peak_messages)
    return ranked[-1]._replace(
        messages=sum(each.messages for each in ranked),
        size_bytes=sum(each.size_bytes for each in ranked),
    )
