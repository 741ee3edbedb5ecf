import pytest

from siltmq._storage.log.frames import FrameKind
from siltmq._storage.state.notes import encode_notes
from tests.support.direct import shard_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@pytest.mark.parametrize("has_snapshot", [False, True])
@simulated
async def test_the_last_value_of_a_key_survives_a_power_cut_unless_its_queue_is_dropped(
    has_snapshot,
):
    broker = await open_broker(disk := SimulatedDisk(seed=1))
    await broker.topics.create("t", 1, None, {})
    shard = shard_of(broker, "t")
    first = [(70, b"a", b"1"), (70, b"b", b"2"), (70, b"", b""), (71, b"a", b"3"), (72, b"a", b"4")]
    shard.change(FrameKind.NOTES, encode_notes(first))
    shard.change(
        FrameKind.NOTES, encode_notes([(70, b"a", b"5"), (70, b"b", None), (71, b"a", None)])
    )
    await shard.drop([range(72, 80)])
    if has_snapshot:
        await shard.checkpoint()
    notes = shard_of(await open_broker(disk.after_power_cut()), "t").state.notes
    assert {queue: notes.of(queue) for queue in notes.queues()} == {70: {b"a": b"5", b"": b""}}
