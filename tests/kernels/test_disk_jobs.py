import errno
import os
import random
import struct
from array import array

import pytest

from siltmq._kernels.chunk import Chunk
from siltmq._kernels.disk_jobs import Kind, address_of, serve

JOB = struct.Struct("qqqPPq")


def results_of(jobs):
    (taken, submit), (collect, results) = os.pipe(), os.pipe()
    for ticket, job in enumerate(jobs):
        os.write(submit, JOB.pack(ticket, *job))
    os.close(submit)
    serve(taken, results)
    answers = list(JOB.iter_unpack(os.read(collect, 1000)))
    for descriptor in (taken, collect, results):
        os.close(descriptor)
    assert [answer[0] for answer in answers] == list(range(len(jobs)))
    return [answer[-1] for answer in answers]


def test_each_sync_gets_its_own_result_until_the_pipe_closes(tmp_path):
    with (tmp_path / "file").open("wb") as file:
        first, failed, last = results_of(
            [(Kind.SYNC, n, 0, 0, 0) for n in (file.fileno(), -1, file.fileno())]
        )
    assert min(first, last) > 0
    assert failed == -errno.EBADF


@pytest.mark.parametrize("kind", [Kind.READ, Kind.READ_UNCACHED])
@pytest.mark.parametrize("count", [1, 2, 64, 65, 150])
@pytest.mark.parametrize("unit", [4096, 100])
@pytest.mark.parametrize("last", [None, 39, 41])
def test_a_read_lays_its_ranges_side_by_side_up_to_the_end_of_the_file(
    tmp_path, kind, count, unit, last
):
    rng, memory = random.Random(count), Chunk(2 << 20).view()
    (tmp_path / "file").write_bytes(content := rng.randbytes(40 * unit + 7))
    ranges = [(unit * rng.randrange(38), unit * rng.randint(1, 2)) for _ in range(count)]
    expected = b"".join(content[offset : offset + size] for offset, size in ranges)
    if last:
        ranges += [(last * unit, 2 * unit), (0, unit)]
        expected += content[last * unit :]
    numbers = array("q", [number for pair in ranges for number in pair])
    with (tmp_path / "file").open("rb") as file:
        read = address_of(memory), address_of(numbers), len(ranges)
        assert results_of([(kind, n, *read) for n in (file.fileno(), -1)]) == [
            len(expected),
            -errno.EBADF,
        ]
    assert memory[: len(expected)] == expected
