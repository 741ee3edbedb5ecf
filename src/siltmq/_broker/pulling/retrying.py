"""Gives a group another try at a message: a delayed copy in a topic of the group's own."""

from typing import NamedTuple

from siltmq._broker.access.names import derived
from siltmq._broker.parts import Parts
from siltmq._broker.topics.topic import Draft, Topic, only
from siltmq._broker.tracing import Step
from siltmq._broker.tracing.tracer import Client
from siltmq._broker.work.letters import TOPIC_SETTINGS, Death, open_dead_letters, write_letter
from siltmq._clock import Clock
from siltmq._records.batch import NewRecord

RETRY_PREFIX = "retry."
# A retry that is due waits for its group, however long that is away.
_TOPIC_SETTINGS = {
    key: value for key, value in TOPIC_SETTINGS.items() if not key.startswith("retention.")
} | {"retention.consumed": "keep"}
_DELAY_HEADER = b"silt-delay-ms"


class Spot(NamedTuple):
    topic: Topic
    partition: int
    offset: int


class Failure(NamedTuple):
    group: str
    copy: NewRecord
    """What the group is to get. No header of it holds it back."""
    deliveries: int
    """How often the message has been delivered."""
    delivered: Spot | None
    """Where the group has just read it, if that is known."""
    client: Client

    @property
    def is_moved(self) -> bool:
        """A client's own copy may be anything, so it gets past none of its tenant's limits."""
        return self.delivered is not None


class Retries:
    """All calls that wait raise RefusedError, and return only once all is stored."""

    def __init__(self, parts: Parts, clock: Clock) -> None:
        self._parts = parts
        self._clock = clock

    def topic_name(self, group: str) -> str:
        return derived(RETRY_PREFIX, group)

    def max_deliveries(self, group: str) -> int:
        """For a consumer that names no limit of its own."""
        return self._parts.work.rules(group).for_receipts.max_deliveries

    def backoff_ms(self, group: str, deliveries: int) -> int | None:
        """None unless the group's or the broker's settings name one."""
        settings = self._parts.work.settings(group)
        if "share.retry.backoff.ms" not in settings.given:
            return None
        return settings.retry_backoff_ms[min(deliveries, len(settings.retry_backoff_ms)) - 1]

    async def open(self, group: str) -> Topic:
        """The group's topic of retries, which is made even if clients may make none."""
        topics, name = self._parts.topics, self.topic_name(group)
        draft = Draft(name, 1, None, _TOPIC_SETTINGS)
        return topics.get(name) or only(await topics.editor.create([draft], False, True))

    async def open_dead_letters(self, group: str) -> Topic:
        name = self._parts.work.dead_letter_topic(group)
        return await open_dead_letters(self._parts.topics, name)

    async def retry(self, failure: Failure, delay_ms: int) -> Spot:
        topic, copy = await self.open(failure.group), failure.copy
        if delay_ms:
            copy = copy._replace(headers=[*copy.headers, (_DELAY_HEADER, b"%d" % delay_ms)])
        partition = self._parts.sender.partition_for(topic, copy.key)
        offset = await self._parts.sender.send(
            topic, partition, [copy], may_hold=True, is_moved=failure.is_moved
        )
        stored = Spot(topic, partition, offset)
        self._trace(Step.RETRIED, failure, stored, until_ms=self._clock() + delay_ms)
        return stored

    async def bury(self, failure: Failure, death: Death) -> Spot:
        topic = await self.open_dead_letters(failure.group)
        is_copy = self._parts.work.settings(failure.group).dead_letter_copies_record
        letter = write_letter(failure.copy, death, self._clock(), is_copy=is_copy)
        partition = max(0, death.partition) % topic.partition_count
        offset = await self._parts.sender.send(
            topic, partition, [letter], is_moved=failure.is_moved
        )
        stored = Spot(topic, partition, offset)
        self._trace(Step.DEAD_LETTERED, failure, stored, reason=death.reason)
        return stored

    def _trace(
        self, step: Step, failure: Failure, stored: Spot, until_ms: int = 0, reason: str = ""
    ) -> None:
        if self._parts.tracer.topics and (read := failure.delivered):
            self._parts.tracer.record(
                step,
                read.topic.source_place(read.partition)[1],
                read.offset,
                group=failure.group,
                client=failure.client.client_id,
                host=failure.client.client_host,
                attempt=failure.deliveries,
                until_ms=until_ms,
                reason=reason,
                to=(stored.topic.source_place(stored.partition)[1], stored.offset),
            )
