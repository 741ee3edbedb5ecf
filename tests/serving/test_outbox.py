import asyncio
import random
import socket

from siltmq._loop.pace import STEP_BYTES, Pace
from siltmq._records.file_slice import FileSlice
from siltmq._serving.budget import Budget
from siltmq._serving.outbox import Outbox


class Sender(asyncio.Protocol):
    """Unlike its base, it can be given attributes."""


def test_long_replies_arrive_whole_and_in_order_and_leave_in_steps(tmp_path):
    rng, writes = random.Random(1), []
    parts = [rng.randbytes(size) for size in (3, 3 * STEP_BYTES + 5, 70_000, *[15_000] * 40, 9)]
    (tmp_path / "file").write_bytes(parts[2])

    async def story(file):
        with socket.create_server(("127.0.0.1", 0)) as server:
            ours, theirs = socket.create_connection(server.getsockname()), server.accept()[0]
        protocol, drained, budget = Sender(), asyncio.Event(), Budget(1 << 30)
        transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: protocol, sock=ours
        )
        outbox, write = Outbox(transport, budget, Pace(), drained.set), transport.writelines
        protocol.resume_writing = outbox.resume
        transport.writelines = lambda step: (writes.append(sum(map(len, step))), write(step))
        outbox.send(parts[:2], False)
        assert writes == [STEP_BYTES]
        outbox.send([FileSlice(file, 0, len(parts[2])), *parts[3:]], True)
        reader, writer = await asyncio.open_connection(sock=theirs)
        received = await reader.readexactly(sum(map(len, parts)))
        await drained.wait()
        assert budget.used_bytes == 0
        for each in (outbox, transport, writer):
            each.close()
        return received

    with (tmp_path / "file").open("rb") as file:
        assert asyncio.run(story(file)) == b"".join(parts)
    assert max(writes) == STEP_BYTES
