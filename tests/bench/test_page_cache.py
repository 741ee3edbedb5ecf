import mmap
import os
from pathlib import Path

import pytest

from bench import page_cache

SIZE_BYTES = 2**22


def mapped_kib(path):
    """How much of this process's mapping of the file is in memory."""
    after = Path("/proc/self/smaps").read_text().partition(f" {path}\n")[2]
    return int(after.partition("Rss:")[2].split()[0])


@pytest.mark.skipif(os.geteuid() != 0, reason="process_madvise needs root")
def test_paging_out_takes_only_the_mapped_files_under_the_directory(tmp_path):
    log, index = tmp_path / "log" / "0", tmp_path / "log-index" / "0"
    maps = []
    for path in (log, index):
        path.parent.mkdir()
        with path.open("w+b", buffering=0) as file:
            file.write(b"x" * SIZE_BYTES)
            os.fsync(file.fileno())
            maps.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        assert maps[-1].find(b"y") == -1

    page_cache.drop(tmp_path, above_bytes=0)
    assert mapped_kib(log) == SIZE_BYTES // 1024
    page_cache.page_out(os.getpid(), log.parent)
    # Pages that another core has only just touched may stay.
    assert mapped_kib(log) < SIZE_BYTES // 1024 // 2
    assert mapped_kib(index) == SIZE_BYTES // 1024
