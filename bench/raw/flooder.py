"""A process that writes and replays as fast as a broker lets it, on several connections."""

import json
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from operator import sub
from typing import Any

from bench.raw import topics
from bench.raw.connection import Connection
from bench.raw.consumer import Consumer
from bench.raw.producer import Producer
from bench.raw.stream import Shape, Stream, Write

WRITERS = 4
READERS = 2
_FETCH_BYTES = 8 * 2**20
# To fill all buffers, and for the broker to forget who was there before.
_LEAD_SECONDS = 1.2


class Flooder:
    """Each reader has a part of the backlog, and goes on in a round where it stopped before."""

    def __init__(self, job: dict[str, Any]) -> None:
        self._address, self._login = job["address"], tuple(job["login"])
        self._shapes = [Shape(**job["flood"] | {"name": f"flood-{n}"}) for n in range(WRITERS)]
        backlog = Stream(Shape(**job["backlog"]), origin_ms=job["origin_ms"])
        for _ in backlog.next_laps(job["laps"]):
            pass  # for their checksums
        queues = range(backlog.shape.queues)
        self._replays = [self._replay(backlog, queues[n::READERS]) for n in range(READERS)]
        self._stop = threading.Event()
        self._written, self._read_back = [0] * WRITERS, [0] * READERS

    def run_until_told(self) -> dict[str, float]:
        """Counts the messages from its answer, an empty line, until the next line of input."""
        self._stop.clear()
        connections = [Connection(self._address, self._login) for _ in self._shapes]
        producers = []
        for connection, shape in zip(connections, self._shapes, strict=True):
            topics.create(connection, shape)
            producers.append(Producer(connection, Stream(shape)))
        with ThreadPoolExecutor(WRITERS + READERS) as threads:
            work = [threads.submit(self._write, *each) for each in enumerate(producers)]
            work += [threads.submit(self._read, *each) for each in enumerate(self._replays)]
            time.sleep(_LEAD_SECONDS)
            before = self._readings()
            print(flush=True)
            sys.stdin.readline()
            seconds, written, read = map(sub, self._readings(), before)
            self._stop.set()
        for each in work:
            each.result()
        for connection, shape in zip(connections, self._shapes, strict=True):
            topics.delete(connection, shape)
            connection.close()
        return {"seconds": seconds, "written": written, "read": read}

    def _readings(self) -> tuple[float, int, int]:
        return time.monotonic(), sum(self._written), sum(self._read_back)

    def _write(self, number: int, producer: Producer) -> None:
        """One request again and again, since building each would take the client's core."""
        (write,), each, laps = producer.stream.next_laps(1), self._shapes[0].batch_messages, count()

        def writes() -> Iterator[Write]:
            while not self._stop.is_set():
                yield write._replace(first_number=next(laps) * each)
                self._written[number] += each * write.batches

        producer.send_all(writes())

    def _read(self, number: int, replay: Iterator[int]) -> None:
        while not self._stop.is_set():
            self._read_back[number] += next(replay)

    def _replay(self, backlog: Stream, queues: range) -> Iterator[int]:
        with Connection(self._address, self._login) as connection:
            while True:
                consumer = Consumer(connection, [backlog], queues, fetch_bytes=_FETCH_BYTES)
                yield from consumer.read()
                consumer.close_session()


def main(job: str) -> None:
    """A line of input begins a round, and the next ends it. Each is answered."""
    flooder = Flooder(json.loads(job))
    while sys.stdin.readline():
        print(json.dumps(flooder.run_until_told()), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
