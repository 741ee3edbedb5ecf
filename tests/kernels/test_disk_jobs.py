import errno
import os
import struct

from siltmq._kernels.chunk import Chunk
from siltmq._kernels.disk_jobs import address_of, serve

JOB = struct.Struct("qqPqq")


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
        first, failed, last = results_of([(n, 0, 0, 0) for n in (file.fileno(), -1, file.fileno())])
    assert min(first, last) > 0
    assert failed == -errno.EBADF


def test_a_read_fills_its_buffer_up_to_the_end_of_the_file(tmp_path):
    content, memory = bytes(range(250)) * 40, Chunk(1 << 16).view()
    (tmp_path / "file").write_bytes(content)
    with (tmp_path / "file").open("rb") as file:
        jobs = [(number, address_of(memory), 4096, 8192) for number in (file.fileno(), -1)]
        assert results_of(jobs) == [len(content) - 4096, -errno.EBADF]
    assert memory[: len(content) - 4096] == content[4096:]
