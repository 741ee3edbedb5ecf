"""Lets an operator abort a transaction that holds up a partition's readers."""

from siltmq._broker.topics.partitions import Partition, Partitions
from siltmq._broker.topics.topic import Topic
from siltmq._broker.transactions.gate import Coordinator
from siltmq._broker.transactions.markers import MarkerWriter
from siltmq._broker.transactions.transaction import Producer
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.batch import Marker


class Aborter:
    def __init__(
        self, partitions: Partitions, coordinator: Coordinator, markers: MarkerWriter
    ) -> None:
        self._partitions = partitions
        self._coordinator = coordinator
        self._markers = markers

    async def abort(self, topic: Topic, index: int, producer: Producer) -> None:
        """In all of its partitions, unless the coordinator's records of it are lost."""
        topic.refuse_if_view(ErrorCode.INVALID_TOPIC_EXCEPTION)
        partition = self._partitions.require(topic, index)
        first_offset = partition.open_offset(producer.id)
        if first_offset is None:
            async for _, known in Partition.producers_of([partition]):
                if known.id == producer.id and known.epoch > producer.epoch:
                    raise RefusedError(ErrorCode.INVALID_PRODUCER_EPOCH)
            return
        if not partition.is_in_transaction(*producer):
            raise RefusedError(ErrorCode.INVALID_PRODUCER_EPOCH)
        if await self._coordinator.abort_if_known(producer.id, partition.queue):
            return
        if self._partitions.require(topic, index).open_offset(producer.id) == first_offset:
            marker = Marker(*producer, commits=False, serial=0)
            if await self._markers.write(marker, [partition.queue], is_forced=True):
                raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
