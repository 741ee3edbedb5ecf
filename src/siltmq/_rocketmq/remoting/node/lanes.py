"""Lanes: how a port of a cluster's node tells which partition a queue id means.

Clients number a topic's queues from 0 under each broker name, and older ones send only the number.
So a partition lies in the lane of its shard, each lane has a port, and every node has all lanes.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from siltmq._broker.topics.topic import Extent

Lane = int | None
"""None is the main port, where a queue id is a partition."""
GUESSED = -1
"""For a client that has made up a new topic's queues: it counts all that the route will have."""
_VIP_DISTANCE = 2


def port_of(main_port: int, lane: Lane) -> int:
    slot = 0 if lane is None else lane + 2
    return main_port + 2 * _VIP_DISTANCE * (slot // _VIP_DISTANCE) + slot % _VIP_DISTANCE


def lanes_by_port(main_port: int, lane_count: int) -> dict[int, Lane]:
    """A client with the "VIP channel" dials two ports lower, so that port is the same lane's."""
    return {
        port_of(main_port, lane) - distance: lane
        for lane in (None, GUESSED, *range(lane_count))
        for distance in (0, _VIP_DISTANCE)
    }


class _Share(NamedTuple):
    """A lane's partitions in one extent. They recur with each round of dealing."""

    first_partition: int
    period: int
    places: list[int]
    size: int


class Layout:
    """A topic's partitions by lane. Growth only adds queues, and never renumbers one."""

    def __init__(self, extents: Sequence[Extent], lane_count: int) -> None:
        self.first_shards: dict[int, int] = {}
        """Of each lane that has a partition, the shard of the lowest."""
        self._shares: dict[int, list[_Share]] = {}
        first_partition = 0
        for _, size, shards in extents:
            places: dict[int, list[int]] = {}
            for place, shard_id in enumerate(shards[:size]):
                self.first_shards.setdefault(shard_id % lane_count, shard_id)
                places.setdefault(shard_id % lane_count, []).append(place)
            for lane, own in places.items():
                share = _Share(first_partition, len(shards), own, _count(len(shards), own, size))
                self._shares.setdefault(lane, []).append(share)
            first_partition += size

    def size_of(self, lane: int) -> int:
        return sum(share.size for share in self._shares.get(lane, ()))

    def partition_of(self, lane: int, queue_id: int) -> int | None:
        for first_partition, period, places, size in self._shares.get(lane, ()):
            if 0 <= queue_id < size:
                rounds, index = divmod(queue_id, len(places))
                return first_partition + rounds * period + places[index]
            queue_id -= size
        return None

    def queue_id_of(self, lane: int, partition: int) -> int:
        return sum(
            min(size, _count(period, places, partition - first_partition))
            for first_partition, period, places, size in self._shares[lane]
            if first_partition < partition
        )


def _count(period: int, places: list[int], partitions: int) -> int:
    """How many of an extent's first partitions are at these places."""
    rounds, rest = divmod(partitions, period)
    return rounds * len(places) + bisect_left(places, rest)
