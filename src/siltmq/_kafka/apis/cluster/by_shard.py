"""Replies that say of each partition only what is true of its shard. There may be a million."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from struct import Struct

from siltmq._broker.topics.scoped import own_topics
from siltmq._broker.topics.topic import Topic
from siltmq._kafka.api import Context
from siltmq._kafka.codec import Encoded, encode, encode_count, encode_name
from siltmq._kafka.long_array import LongArray
from siltmq._loop.turns import Turns

NO_SUCH_PARTITION = -1
"""Stands for the shard of a partition that doesn't exist."""

Asked = Iterable[tuple[str, Iterable[int]]] | None
"""Topics' names, each with some partitions. None asks for all of the caller's tenant."""

_INDEX = Struct(">i")
_PARTITIONS_PER_TURN = 4000
_PARTITIONS_PER_TOPIC = 8  # what a topic costs by itself


async def shards_of(context: Context, asked: Asked) -> set[int]:
    found, turns = set[int](), Turns(_PARTITIONS_PER_TURN, _PARTITIONS_PER_TOPIC)
    for _, indexes, shard_ids in _placed(context, asked):
        found.update(shard_ids)
        await turns.step(len(indexes))
    return found - {NO_SUCH_PARTITION}


async def answer_by_shard(
    context: Context, asked: Asked, answers: Mapping[int, object], version: int, flexible: bool
) -> Encoded:
    """An array of topics, each a name and its partitions.

    A partition gets the answer for its shard, whose first field is replaced by the partition's
    index. One whose shard has no answer is left out, as is a topic that has no partition then.
    """
    broker, topics = context.broker, LongArray()
    if not answers:
        return topics.finish()
    tails, turns = {}, Turns(_PARTITIONS_PER_TURN, _PARTITIONS_PER_TOPIC)
    for shard_id, answer in answers.items():
        tails[shard_id] = encode(answer, version, flexible)[_INDEX.size :]
        await turns.step()
    if asked is None:
        size = broker.catalog.tally.count_in(tails) * (_INDEX.size + max(map(len, tails.values())))
        await context.budget.reserve_reply(size + broker.catalog.routes.name_bytes)
    end = b"\0" if flexible else b""
    for name, indexes, shard_ids in _placed(context, asked):
        placed = zip(indexes, shard_ids, strict=True)
        if rows := [_INDEX.pack(index) + tails[n] for index, n in placed if n in tails]:
            head = encode_name(name, flexible) + encode_count(len(rows), flexible)
            topics.add(head, b"".join(rows) + end)
        await turns.step(len(indexes))
    return topics.finish()


def _placed(context: Context, asked: Asked) -> Iterator[tuple[str, range | list[int], list[int]]]:
    """Each topic once: its name, the partitions in question, and their shards."""
    broker = context.broker
    if asked is None:
        for own in own_topics(broker, context.caller):
            yield own.name, range(own.partition_count), own.shard_ids()
        return
    indexes_by_name: dict[str, dict[int, None]] = defaultdict(dict)
    for name, indexes in asked:
        indexes_by_name[name] |= dict.fromkeys(indexes)
    for name, indexes in indexes_by_name.items():
        topic = broker.topics.get(name)
        yield name, list(indexes), [_shard_of(topic, index) for index in indexes]


def _shard_of(topic: Topic | None, partition: int) -> int:
    place = topic and topic.route.place(partition)
    return place[0] if place else NO_SUCH_PARTITION
