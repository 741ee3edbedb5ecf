"""A real listener on a simulated broker, with connections that have no socket."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

from tests.support.simulation import SimulatedDisk, VirtualLoop, open_broker

_SETTINGS = {
    "max.partitions": 200,
    "group.initial.rebalance.delay.ms": 0,
    "auth.scram.iterations": 4096,
    "auth.failure.delay.ms": 1,
    "cache.bytes": "8MiB",
    "rocketmq": "127.0.0.1:9876",  # for routes; no port is opened
    "rocketmq.grpc": "127.0.0.1:8081",
}
_INPUTS_PER_BROKER = 400
_PATIENCE_S = 0.3
_QUIET_S = 0.002
_AFTERMATH_S = 70


class Pipe(asyncio.Transport):
    def __init__(self, protocol):
        ends = {"peername": ("127.0.0.1", 40_000), "sockname": ("127.0.0.1", 9000)}
        super().__init__(ends | {"socket": SimpleNamespace(fileno=lambda: -1)})
        self.received = bytearray()
        self._protocol = protocol
        self._is_closing, self._is_reading = False, True
        self._has_news = asyncio.Event()
        protocol.connection_made(self)

    async def say(self, data):
        """Returns once it is answered, or seems not to be."""
        self._has_news.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                while data and not self._is_closing:
                    if self._is_reading:
                        data = data[self._deliver(data) :]
                    else:
                        await asyncio.sleep(_QUIET_S)
                if not self._is_closing:
                    await self._has_news.wait()
        await asyncio.sleep(_QUIET_S)

    def _deliver(self, data):
        if not isinstance(self._protocol, asyncio.BufferedProtocol):
            self._protocol.data_received(data)
            return len(data)
        buffer = self._protocol.get_buffer(-1)
        size = min(len(buffer), len(data))
        buffer[:size] = data[:size]
        self._protocol.buffer_updated(size)
        return size

    def write(self, data):
        self.received += data
        self._has_news.set()

    def abort(self):
        if not self._is_closing:
            self._is_closing = True
            self._has_news.set()
            asyncio.get_running_loop().call_soon(self._protocol.connection_lost, None)

    close = abort

    def is_closing(self):
        return self._is_closing

    def pause_reading(self):
        self._is_reading = False

    def resume_reading(self):
        self._is_reading = True

    def get_write_buffer_size(self):
        return 0

    def set_write_buffer_limits(self, high=None, low=None):
        pass


class _Loop(VirtualLoop):
    async def create_server(self, factory, **options):
        self.new_protocol = factory
        return SimpleNamespace(close=lambda: None)


class Site:
    """Starting a broker takes far longer than a request, so one serves many inputs in a row."""

    def __init__(self, listen, stage):
        """`listen` takes the broker, and returns what closes its listener. `stage` takes this."""
        self._listen, self._stage = listen, stage
        self._loop = self._staged = None
        self._errors = []

    def open(self):
        """Returns what `stage` has."""
        if self._loop is None:
            self._loop, self._inputs = _Loop(0.0), 0
            self._loop.set_exception_handler(lambda _, context: self._errors.append(context))
            self.broker = self.run(open_broker(SimulatedDisk(), _SETTINGS))
            self._close_listener = self.run(self._listen(self.broker))
            self._staged = self._stage(self)
        return self._staged

    def run(self, work):
        result = self._loop.run_until_complete(work)
        errors, self._errors = self._errors, []
        for context in errors:
            raise context.get("exception") or AssertionError(context)
        return result

    async def connect(self):
        return Pipe(self._loop.new_protocol())

    def converse(self, reads):
        """Sends each on one new connection, and returns all that came back."""

        async def talk():
            pipe = await self.connect()
            try:
                for data in reads:
                    await pipe.say(data)
            finally:
                pipe.close()
            await asyncio.sleep(_QUIET_S)
            return bytes(pipe.received)

        if self._loop and self._inputs == _INPUTS_PER_BROKER:
            self.close(_AFTERMATH_S)
        self.open()
        self._inputs += 1
        return self.run(talk())

    def close(self, after_s=0):
        async def stop():
            await asyncio.sleep(after_s)  # for the timers that inputs have set
            await self._close_listener()
            await self.broker.close()
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            await asyncio.sleep(_QUIET_S)

        if self._loop:
            try:
                self.run(stop())
            finally:
                self._loop.close()
                self._loop = None


def frames_in(replies):
    """Both Kafka and RocketMQ put a size before each."""
    frames = []
    while replies:
        size = int.from_bytes(replies[:4])
        assert 4 <= size <= len(replies) - 4, "a reply is cut short"
        frames.append(replies[4 : 4 + size])
        replies = replies[4 + size :]
    return frames
