import asyncio
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from siltmq._server import heap
from tests.support.simulation import simulate


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


async def burst_and_rest():
    is_busy, loop = True, asyncio.get_running_loop()
    heap.process_time = lambda: loop.time() * is_busy
    blocks = [b"x" * size for _ in range(1000) for size in (60_000, 1000)]
    del blocks[::2]  # the small ones pin the heap
    task, before_mb = asyncio.create_task(heap.trim_after_bursts()), resident_mb()
    await asyncio.sleep(9)
    busy_mb, is_busy = resident_mb(), False
    await asyncio.sleep(4)
    task.cancel()
    return before_mb, busy_mb, resident_mb()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has malloc_trim")
def test_freed_memory_goes_back_once_a_burst_is_over_and_not_before(pytestconfig):
    # In a used heap, the small blocks would fill old holes and pin nothing.
    output = subprocess.check_output([sys.executable, "-m", __name__], cwd=pytestconfig.rootpath)
    before_mb, busy_mb, quiet_mb = map(float, output.split())
    assert busy_mb > before_mb - 10
    assert quiet_mb < before_mb - 40


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has a heap for a thread")
@pytest.mark.parametrize(("call", "heaps"), [("", 2), ("()", 1)])
def test_threads_share_one_heap(call, heaps):
    program = f"""
import ctypes, threading
from siltmq._server.heap import share_among_threads
share_among_threads{call}
(thread := threading.Thread(target=bytearray, args=[5000])).start()
thread.join()
ctypes.CDLL(None).malloc_stats()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stderr.count(b"Arena ") == heaps


if __name__ == "__main__":
    print(*simulate(burst_and_rest()))
