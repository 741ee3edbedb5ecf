"""Writes the events that wait to the traces' topic, which it makes when the first ones come."""

import asyncio
import logging
from contextlib import suppress

from siltmq._broker.messages.sending import Sender
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import TRACES_TOPIC, Draft, Topic, only
from siltmq._broker.tracing.readers import Readers
from siltmq._broker.tracing.records import Round, encode
from siltmq._broker.tracing.tracer import Tracer
from siltmq._config import Settings
from siltmq._config.kinds import INT64_MAX
from siltmq._errors import RefusedError
from siltmq._loop.tasks import Chore
from siltmq._records.batch import NewRecord

log = logging.getLogger(__name__)

GATHER_S = 0.2
_RETRY_S = 0.5
_BATCH_BYTES = 128 << 10
# Whatever the broker's defaults are.
_FIXED_SETTINGS = {
    "cleanup.policy": "delete",
    "compression.type": "lz4",
    "max.message.bytes": "4MiB",
    "message.timestamp.after.max.ms": str(INT64_MAX),
    "message.timestamp.before.max.ms": str(INT64_MAX),
}


class Writer:
    """It has a task only while events wait."""

    def __init__(
        self, settings: Settings, topics: Topics, sender: Sender, tracer: Tracer, readers: Readers
    ) -> None:
        self._settings = settings
        self._topics = topics
        self._sender = sender
        self._tracer = tracer
        self._readers = readers
        self._origin = Round(settings.node_id, 0, 0)
        self._chore = Chore(self._run, self._go_on_after)
        self._is_urgent = asyncio.Event()
        self._next_written = asyncio.Event()
        self._is_writing = self._is_closed = False
        tracer.on_first_event, tracer.on_many_events = self._start, self._is_urgent.set

    async def flush(self, timeout_s: float) -> bool:
        """Whether all that was noted before the call is stored by then."""
        if not (self._is_writing or len(self._tracer)):
            return True
        self._is_urgent.set()
        self._start()
        with suppress(TimeoutError):
            return await asyncio.wait_for(self._next_written.wait(), timeout_s)
        return False

    async def close(self, timeout_s: float) -> None:
        if not await self.flush(timeout_s):
            log.warning("The last events of traces could not be written, and are lost")
        self._is_closed = True
        await self._chore.cancel()

    def _start(self) -> None:
        if not self._is_closed:
            self._chore.start()

    def _go_on_after(self, error: Exception) -> None:
        log.error("Some events of traces are lost", exc_info=error)
        asyncio.get_running_loop().call_soon(self._start)

    async def _run(self) -> None:
        while len(self._tracer) or self._is_urgent.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_urgent.wait(), GATHER_S)
            self._is_urgent.clear()
            written, self._next_written = self._next_written, asyncio.Event()
            self._is_writing = True
            try:
                await self._write_round()
            finally:
                self._is_writing = False
            written.set()

    async def _write_round(self) -> None:
        events, now_ms = self._tracer.take(), self._tracer.clock()
        await self._readers.await_names()
        node, run, rounds = self._origin
        self._origin = Round(node, run or now_ms, rounds + 1)
        batch: list[NewRecord] = []
        size = 0
        async for key, value in encode(events, self._origin):
            batch.append(NewRecord(now_ms, key, value))
            if (size := size + len(value)) >= _BATCH_BYTES:
                await self._store(batch)
                batch, size = [], 0
        if batch:
            await self._store(batch)

    async def _store(self, batch: list[NewRecord]) -> None:
        """However long it takes. Meanwhile the tracer's bound holds."""
        has_warned = False
        while True:
            try:
                topic = self._topics.get(TRACES_TOPIC) or await self._create()
                partition = self._settings.node_id % topic.partition_count
                await self._sender.send(topic, partition, batch, is_internal=True)
                return
            except RefusedError as refusal:
                if not has_warned:
                    log.warning("Traces wait, since they cannot be written for now: %s", refusal)
                has_warned = True
            await asyncio.sleep(_RETRY_S)

    async def _create(self) -> Topic:
        overrides = _FIXED_SETTINGS | {"retention.ms": str(self._settings.trace_retention_ms)}
        draft = Draft(TRACES_TOPIC, 1, None, overrides)
        return only(await self._topics.editor.create([draft], False, True))
