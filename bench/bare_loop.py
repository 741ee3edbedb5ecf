"""The floor for ingest: a Python loop that only copies a socket into a file."""

import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.errors import BenchError
from bench.pinned import BROKER_CORE, CLIENT_CORE
from bench.stopwatch import Sample

_BLOCK_BYTES = 2**20
_DROP_EVERY_BYTES = 32 * 2**20


def measure(directory: Path, size_bytes: int) -> Sample:
    """Run the loop with and without dropping the page cache behind it; return the cheaper."""
    samples = [_measure(directory, size_bytes // _BLOCK_BYTES, drop) for drop in (False, True)]
    return min(samples, key=lambda sample: sample["cpu_s_per_gb"])


def _measure(directory: Path, blocks: int, drop_cache: bool) -> Sample:
    # Both threads spend nearly all their time in system calls, so they rarely meet at the GIL.
    with (
        ThreadPoolExecutor(2) as threads,
        tempfile.TemporaryFile(dir=directory) as file,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        start = time.monotonic()
        feeding = threads.submit(_feed, listener.getsockname(), blocks)
        copying = threads.submit(_copy, listener.accept()[0], file.fileno(), drop_cache)
        copy_cpu, feed_cpu = copying.result(), feeding.result()
        elapsed = time.monotonic() - start
        stored_bytes = os.fstat(file.fileno()).st_size
    if stored_bytes != blocks * _BLOCK_BYTES:
        raise BenchError(f"the bare loop stored {stored_bytes} of {blocks * _BLOCK_BYTES} bytes")
    return {
        "cpu_s_per_gb": copy_cpu / (stored_bytes / 1e9),
        "broker_busy": copy_cpu / elapsed,
        "client_busy": feed_cpu / elapsed,
    }


def _feed(address: tuple[str, int], blocks: int) -> float:
    os.sched_setaffinity(0, {CLIENT_CORE})  # this thread only
    block = os.urandom(_BLOCK_BYTES)
    with socket.create_connection(address) as connection:
        for _ in range(blocks):
            connection.sendall(block)
    return time.thread_time()


def _copy(connection: socket.socket, file: int, drop_cache: bool) -> float:
    os.sched_setaffinity(0, {BROKER_CORE})
    buffer = memoryview(bytearray(_BLOCK_BYTES))
    position = 0
    with connection:
        while size := connection.recv_into(buffer, 0, socket.MSG_WAITALL):
            position += os.pwrite(file, buffer[:size], position)
            if drop_cache and position % _DROP_EVERY_BYTES == 0:
                # Starts write-back of the dirty pages, and frees those that are clean by now.
                os.posix_fadvise(file, 0, position, os.POSIX_FADV_DONTNEED)
    return time.thread_time()
