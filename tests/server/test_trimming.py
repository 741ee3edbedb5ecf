import asyncio
import platform
from pathlib import Path

import pytest

from siltmq.server import trimming
from tests.support.simulation import simulated


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has malloc_trim")
@simulated
async def test_freed_memory_goes_back_once_a_burst_is_over_and_not_before(monkeypatch):
    is_busy = True
    monkeypatch.setattr(trimming, "process_time", lambda: loop.time() * is_busy)
    loop = asyncio.get_running_loop()
    blocks = [b"x" * size for _ in range(1000) for size in (60_000, 1000)]
    del blocks[::2]  # the small ones pin the heap
    task, before_mb = asyncio.create_task(trimming.trim_after_bursts()), resident_mb()
    await asyncio.sleep(9)
    assert resident_mb() > before_mb - 10
    is_busy = False
    await asyncio.sleep(4)
    assert resident_mb() < before_mb - 40
    task.cancel()
