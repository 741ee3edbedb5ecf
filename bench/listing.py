"""Times the routes that list and browse, on a broker with a million queues.

    python -m bench.listing DIRECTORY [--scale 0.1]

It counts the CPU time of the event loop's thread, so that a busy machine matters little.
"""

import argparse
import asyncio
import json
import time
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import uvloop

from bench.brokers import Siltmq, launched
from bench.errors import BenchError
from bench.plan import Plan
from bench.raw.stream import Shape
from bench.trials import filling
from siltmq._broker.inventory import shared_scans
from siltmq._config import Settings
from siltmq._server.node import running_node

_SETTINGS = {"flush.mode": "async", **filling.HOLD_SETTLING}
_TICK_SECONDS = 0.001
_CROWDS = (
    Shape("idle", partitions=1, message_bytes=100, batch_messages=1, topics=1_000_000),
    Shape("idle", partitions=1000, message_bytes=100, batch_messages=1, topics=1000),
)
_GROUPS = 100
_REPEATS = 5
_REQUESTS: list[tuple[str, dict[str, Any] | None]] = [
    ("topics", None),
    ("topics?limit=1000", None),
    ("topics?search=absent", None),
    ("topics?order=busiest", None),
    ("topics?order=largest&after=1000&limit=1000", None),
    ("topics/idle-7/partitions?order=busiest", None),
    ("topics/idle-7/partitions?limit=1000", None),
    ("topics/idle-7/partitions/0/messages", None),
    ("topics/idle-7/read", {}),
    ("topics/idle-7/groups", None),
    ("groups", None),
    ("groups?order=lag", None),
    ("held", None),
    ("dead-letters", None),
    ("storage", None),
    ("storage/nodes/1/shards/2", None),
    ("me", None),  # it does next to nothing, so it shows the cost of any request
]


def _ask(address: str, path: str, body: dict[str, Any] | None) -> None:
    method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
    with closing(HTTPConnection(address)) as connection:
        connection.request(method, f"/api/v1/{path}", data, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read()
    if response.status != 200:
        raise BenchError(f"{path}: {text!r}")


async def _time(address: str, path: str, body: dict[str, Any] | None) -> tuple[float, float]:
    """The loop's milliseconds in all, and the most that a timer had to wait for."""
    asking = asyncio.create_task(asyncio.to_thread(_ask, address, path, body))
    began = last = time.thread_time()
    longest = 0.0
    while not asking.done():
        await asyncio.sleep(_TICK_SECONDS)
        now = time.thread_time()
        last, longest = now, max(longest, now - last)
    await asking
    return 1000 * (last - began), 1000 * longest


async def measure(directory: Path, shape: Shape) -> None:
    places = {"log.dirs": str(directory), "listen": "127.0.0.1:0", "http": "127.0.0.1:0"}
    async with running_node(Settings.from_mapping(_SETTINGS | places)) as endpoints:
        address = str(endpoints.http)
        for number in range(_GROUPS):
            topic = shape.topic(number % shape.topics)
            start = {"topic": topic, "to": "start", "create_as": "consumer"}
            await asyncio.to_thread(_ask, address, f"groups/group-{number}/reset", start)
        print(f"{shape.topics:,} topics of {shape.partitions:,}: ms in all, longest turn, repeated")
        for path, body in _REQUESTS:
            with patch.object(shared_scans, "MAX_KEPT_S", 0):
                samples = [await _time(address, path, body) for _ in range(_REPEATS)]
            total, longest = map(median, zip(*samples, strict=True))
            again = min([(await _time(address, path, body))[0] for _ in range(2)])
            print(f"{path:45}{total:8.1f}{longest:8.1f}{again:8.1f}", flush=True)


def fill_and_measure(shape: Shape, plan: Plan) -> None:
    with launched(Siltmq(_SETTINGS), plan) as broker:
        filling.filled(broker, shape, laps=1)
        broker.kill()
        uvloop.run(measure(broker.directory, shape))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, help="where the broker's data lies meanwhile")
    parser.add_argument("--scale", type=float, default=1, help="of the number of topics")
    arguments = parser.parse_args()
    for shape in _CROWDS:
        topics = max(10, round(shape.topics * arguments.scale))
        fill_and_measure(replace(shape, topics=topics), Plan(arguments.directory))


if __name__ == "__main__":
    main()
