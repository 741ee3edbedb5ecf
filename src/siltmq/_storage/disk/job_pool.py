"""Runs fsyncs and reads on threads that never take the GIL, and wakes the loop by a pipe."""

import asyncio
import itertools
import os
import struct
import threading
from array import array
from collections import deque
from typing import Any, NamedTuple, cast

from siltmq._kernels import disk_jobs
from siltmq._kernels.disk_jobs import Kind
from siltmq._loop.threads import wake_promptly
from siltmq._records.file_slice import HasDescriptor
from siltmq._storage.disk.interface import Ranges

_WIRE = struct.Struct("qqqPPq")


class _Job(NamedTuple):
    """A thread uses the file and the buffer to the end, even if its caller has gone."""

    kind: Kind
    file: HasDescriptor
    buffer: memoryview | None
    ranges: "array[int]"
    done: asyncio.Future[Any]


class JobPool:
    def __init__(self, name: str, max_threads: int) -> None:
        self._name = name
        self._max_threads = max_threads
        self._loop = asyncio.get_running_loop()
        self._jobs_out, self._jobs_in = os.pipe()
        self._results_out, self._results_in = os.pipe()
        self._tickets = itertools.count()
        self._threads: list[threading.Thread] = []
        self._running: dict[int, _Job] = {}
        self._waiting: deque[_Job] = deque()
        self._is_prompt = False
        self._loop.add_reader(self._results_out, self._collect)

    @property
    def has_room(self) -> bool:
        return len(self._running) < self._max_threads

    def count_running(self, kind: Kind) -> int:
        return sum(job.kind == kind for job in self._running.values())

    def sync(self, file: HasDescriptor) -> asyncio.Future[float]:
        """Gives the seconds that it took."""
        return self._submit(_Job(Kind.SYNC, file, None, array("q"), self._loop.create_future()))

    def read(
        self, kind: Kind, file: HasDescriptor, buffer: memoryview, ranges: Ranges
    ) -> asyncio.Future[int]:
        numbers = array("q", itertools.chain.from_iterable(ranges))
        if sum(numbers[1::2]) != len(buffer):
            raise ValueError("the ranges and the buffer differ in size")
        return self._submit(_Job(kind, file, buffer[:], numbers, self._loop.create_future()))

    def make_prompt(self) -> None:
        self._is_prompt = True
        for thread in self._threads:
            wake_promptly(cast(int, thread.native_id))

    def close(self) -> None:
        self._loop.remove_reader(self._results_out)
        os.close(self._jobs_in)
        for thread in self._threads:
            thread.join()
        for descriptor in (self._jobs_out, self._results_out, self._results_in):
            os.close(descriptor)
        self._running.clear()
        self._waiting.clear()

    def _submit(self, job: _Job) -> asyncio.Future[Any]:
        if self.has_room:
            self._start(job)
        else:
            self._waiting.append(job)
        return job.done

    def _start(self, job: _Job) -> None:
        self._running[ticket := next(self._tickets)] = job
        if len(self._threads) < len(self._running):
            pipes = self._jobs_out, self._results_in
            thread = threading.Thread(None, disk_jobs.serve, self._name, pipes, daemon=True)
            thread.start()
            self._threads.append(thread)
            if self._is_prompt:
                wake_promptly(cast(int, thread.native_id))
        address = 0 if job.buffer is None else disk_jobs.address_of(job.buffer)
        ranges = disk_jobs.address_of(job.ranges), len(job.ranges) // 2
        os.write(self._jobs_in, _WIRE.pack(ticket, job.kind, job.file.fileno(), address, *ranges))

    def _collect(self) -> None:
        results = os.read(self._results_out, self._max_threads * _WIRE.size)
        for ticket, _, _, address, _, result in _WIRE.iter_unpack(results):
            done = self._running.pop(ticket).done
            if self._waiting:
                self._start(self._waiting.popleft())
            if done.cancelled():
                continue
            if result < 0:
                done.set_exception(OSError(-result, os.strerror(-result)))
            else:
                done.set_result(result if address else result / 1e9)
