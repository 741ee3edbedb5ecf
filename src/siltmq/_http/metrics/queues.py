"""Series for single topics and partitions, which only a scrape that names the topics gets."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import parse_qsl

from prometheus_client import Metric

from siltmq._broker.access.caller import Caller, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.inventory.values import PartitionList
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.metrics.families import gauges
from siltmq._loop.turns import Turns

MAX_TOPICS = 100
MAX_PARTITIONS = 1000
"""Of all topics of one scrape together."""
PARAMETERS = {
    "topic": (
        "string",
        f"Adds this topic's series and its partitions'. Repeat it for up to {MAX_TOPICS}.",
    )
}
_OF_TOPICS = (
    ("partitions", "Its partitions."),
    ("messages", "Messages that it holds."),
    ("size_bytes", "The size of one replica."),
)
_OF_PARTITIONS = (
    ("start_offset", "Its first offset."),
    ("end_offset", "The offset after its last message."),
    ("size_bytes", "The size of one replica."),
)

_Series = dict[tuple[str, ...], float]


def read_topics(query_string: bytes) -> list[str]:
    """Other parameters are let be, since scrapers and proxies add their own."""
    values = (value for key, value in parse_qsl(query_string.decode("latin-1")) if key == "topic")
    names = sorted({name.strip() for value in values for name in value.split(",")} - {""})
    if len(names) > MAX_TOPICS:
        raise RefusedError(ErrorCode.INVALID_REQUEST, f"a scrape may name {MAX_TOPICS} topics")
    return names


async def queue_metrics(core: BrokerCore, caller: Caller, names: Sequence[str]) -> list[Metric]:
    """One that is missing, or is not the caller's to see, must not cost the rest of the scrape."""
    if not names:
        return []
    found: dict[str, PartitionList] = {}
    room, turns = MAX_PARTITIONS, Turns(64)
    of_partitions: dict[str, _Series] = {field: {} for field, _ in _OF_PARTITIONS}
    in_sync: _Series = {}
    left_out: _Series = {}
    for name in names:
        if caller.sees(Resource.TOPIC, caller.qualify(name)):
            with suppress(RefusedError):
                found[name] = await core.inventory.partitions(caller, name, limit=max(1, room))
        if listed := found.get(name):
            rows = listed.partitions[:room]
            room -= len(rows)
            left_out[name,] = listed.summary.partitions - len(rows)
            for row in rows:
                in_sync[name, str(row.partition)] = len(row.in_sync)
                for field, series in of_partitions.items():
                    if (value := getattr(row, field)) is not None:
                        series[name, str(row.partition)] = value
                await turns.step()
    # A sum that lacks some partitions would look like a loss of messages.
    whole = {name: each.summary for name, each in found.items() if each.is_complete}
    is_known: _Series = {(name,): name in whole for name in names}
    by_topic, by_partition = ["topic"], ["topic", "partition"]
    return [
        gauges("topic_up", "Whether it is there, and all leaders answered.", by_topic, is_known),
        *(
            gauges(f"topic_{f}", doc, by_topic, {(n,): getattr(s, f) for n, s in whole.items()})
            for f, doc in _OF_TOPICS
        ),
        gauges("topic_unlisted_partitions", "Partitions without series.", by_topic, left_out),
        *(
            gauges(f"partition_{f}", doc, by_partition, of_partitions[f])
            for f, doc in _OF_PARTITIONS
        ),
        gauges("partition_in_sync_replicas", "Its replicas in sync.", by_partition, in_sync),
    ]
