import asyncio
import errno
import os
import random
import sys
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from siltmq._kernels.disk_jobs import Kind
from siltmq._records.compression import scratch_buffer
from siltmq._storage.disk import closer
from siltmq._storage.disk.devices import activity_of
from siltmq._storage.disk.job_pool import JobPool
from siltmq._storage.disk.local import LocalDisk

MIB = 1 << 20
CONTENT = random.Random(1).randbytes(4 * MIB + 1234)


def on_disk(story):
    async def run():
        disk = LocalDisk()
        try:
            return await story(disk)
        finally:
            disk.close()

    return asyncio.run(run())


@pytest.mark.parametrize("tail_bytes", [0, 512, 1234])
def test_many_aligned_reads_give_the_files_bytes_even_after_it_is_deleted(tmp_path, tail_bytes):
    content, size = CONTENT[: 4 * MIB + tail_bytes], 64 << 10

    async def story(disk):
        file = disk.create(tmp_path / "file")
        file.write(content, 0)
        await disk.remove(file.path)
        buffers = {offset: scratch_buffer(size) for offset in range(5 * MIB, -1, -size)}
        sizes = await asyncio.gather(*(file.read_into(b, offset) for offset, b in buffers.items()))
        return [buffer[:filled] for buffer, filled in zip(buffers.values(), sizes, strict=True)]

    assert b"".join(reversed(on_disk(story))) == content


def test_an_aligned_read_leaves_nothing_in_the_page_cache(tmp_path):
    def is_cached(file, offset):
        return file.read_cached(memoryview(bytearray(1)), offset)

    async def story(disk):
        file = disk.create(tmp_path / "file")
        file.write(CONTENT, 0)
        await file.sync()
        is_told = is_cached(file, 0)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if not is_told or is_cached(file, 4 * MIB):
            pytest.skip("this file system doesn't tell what it caches, or drops nothing")
        assert await file.read_into(scratch_buffer(MIB), 0) == MIB
        assert not is_cached(file, 4096)
        assert await file.read_into(scratch_buffer(MIB), 2 * MIB + 1) == MIB
        assert is_cached(file, 2 * MIB + 4096)

    on_disk(story)


def test_an_aligned_read_that_fails_raises_its_error(tmp_path):
    async def story(disk):
        with pytest.raises(OSError, match=os.strerror(errno.EISDIR)):
            await disk.open(tmp_path).read_into(scratch_buffer(4096), 0)

    async def run():
        disk = LocalDisk(read_only=True)
        await story(disk)
        disk.close()

    asyncio.run(run())


def test_only_a_deleted_file_is_closed_off_the_loop(tmp_path, monkeypatch):
    closers, close = {}, os.close

    def note(descriptor):
        closers.setdefault(descriptor, threading.current_thread().name)
        close(descriptor)

    async def story(disk):
        files = [disk.create(tmp_path / name) for name in ("kept", "deleted")]
        await disk.remove(tmp_path / "deleted")
        monkeypatch.setattr(os, "close", note)
        return [file.fileno() for file in files]

    descriptors = on_disk(story)
    assert [closers[each] for each in descriptors] == ["MainThread", "siltmq-close"]


def sizes_while_deleted(tmp_path, monkeypatch, *, is_shared, holder=None):
    sizes, closed = [], threading.Event()
    truncate, close = os.ftruncate, os.close

    def note_close(descriptor):
        if os.readlink(f"/proc/self/fd/{descriptor}").startswith(str(path)):  # noqa: PTH115
            closed.set()
        close(descriptor)

    async def story(disk):
        if is_shared:
            disk.make_prompt()
        await disk.remove(path)
        assert not path.exists()
        assert not is_shared or await asyncio.to_thread(closed.wait, 60)

    (path := tmp_path / "segment").write_bytes(CONTENT)
    with holder(path) if holder else nullcontext() as other:
        monkeypatch.setattr(closer, "STEP_BYTES", MIB)
        monkeypatch.setattr(os, "fstatvfs", lambda _: SimpleNamespace(f_bavail=1, f_blocks=2))
        monkeypatch.setattr(os, "ftruncate", lambda f, n: (sizes.append(n), truncate(f, n)))
        monkeypatch.setattr(os, "close", note_close)
        on_disk(story)
        assert not other or other.read() == CONTENT
    return sizes


def linked(path):
    (link := path.with_name("link")).hardlink_to(path)
    return nullcontext(SimpleNamespace(read=link.read_bytes))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's leases")
@pytest.mark.parametrize(
    ("is_shared", "holder", "sizes"),
    [
        (True, None, [4 * MIB, 3 * MIB, 2 * MIB, MIB]),
        (False, None, []),
        (True, lambda path: path.open("rb"), []),
        (True, linked, []),
    ],
)
def test_among_tenants_a_deleted_file_is_freed_in_steps_unless_somebody_still_has_it(
    tmp_path, monkeypatch, is_shared, holder, sizes
):
    assert sizes_while_deleted(tmp_path, monkeypatch, is_shared=is_shared, holder=holder) == sizes


def test_a_devices_activity_is_read_where_the_system_tells_it(tmp_path):
    assert activity_of(tmp_path, tmp_path) is None
    device = tmp_path.stat().st_dev
    directory = tmp_path / f"{os.major(device)}:{os.minor(device)}"
    directory.mkdir()
    (directory / "stat").write_text("  10 1 80 2500  20 2 160 4000  3 1500 6500 0 0 0 0\n")
    assert activity_of(tmp_path, tmp_path) == (10, 2.5, 20, 4.0, 1.5)


def test_what_it_makes_is_private_and_a_directory_that_exists_keeps_its_mode(tmp_path):
    made = [tmp_path / "data", tmp_path / "data" / "shard", tmp_path / "data" / "shard" / "log"]
    tmp_path.chmod(0o750)

    async def story(disk):
        assert disk.make_directory(tmp_path) == []
        assert disk.make_directory(made[1]) == [made[1], made[0]]
        disk.create(made[2])

    on_disk(story)
    modes = [each.stat().st_mode & 0o777 for each in (tmp_path, *made)]
    assert modes == [0o750, 0o700, 0o700, 0o600]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reserves")
def test_reserved_blocks_add_nothing_to_a_files_size_and_go_when_it_is_cut(tmp_path):
    async def story(disk):
        file = disk.create(tmp_path / "file")
        file.write(b"kept", 0)
        file.reserve(4, 4 * MIB)
        reserved = file.path.stat()
        file.truncate(4)
        return reserved, file.path.stat()

    reserved, cut = on_disk(story)
    assert (reserved.st_size, (tmp_path / "file").read_bytes()) == (4, b"kept")
    assert reserved.st_blocks * 512 >= 4 * MIB > MIB > cut.st_blocks * 512


def test_index_reads_that_hang_leave_threads_for_the_sweeps_of_another_disk(tmp_path, monkeypatch):
    start = JobPool._start

    def hang_if_short(pool, job):
        if job.kind == Kind.READ:
            pool._running[id(job)] = job
        else:
            start(pool, job)

    async def story(disk):
        file, buffer = disk.create(tmp_path / "file"), scratch_buffer(8192)
        file.write(CONTENT, 0)
        blocks = [memoryview(bytearray(100)) for _ in range(100)]
        hanging = asyncio.gather(*(file.read_into(block, 1) for block in blocks))
        await asyncio.sleep(0)
        await asyncio.wait_for(file.read_ranges(buffer, [(0, 4096), (MIB, 4096)]), 15)
        hanging.cancel()
        await asyncio.gather(hanging, return_exceptions=True)
        return buffer

    monkeypatch.setattr(JobPool, "_start", hang_if_short)
    assert on_disk(story) == CONTENT[:4096] + CONTENT[MIB : MIB + 4096]
