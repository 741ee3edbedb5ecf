import pytest

from siltmq._broker.inventory.values import FileRow, ShardRow
from siltmq._http.dashboard.storage_map import lay_out

SHARD = ShardRow(
    id=2,
    name="shard-2",
    flush_mode="sync",
    replication_factor=1,
    is_dedicated=False,
    is_leader=True,
    directory="/data/shard-2",
    queues=1,
    files=9,
    size_bytes=100,
    bytes_by_kind={"active": 10, "sealed": 0, "settled": 90},
    bytes_by_tier={"hot": 30, "warm": 0, "cold": 70},
)


def test_files_and_shards_that_are_not_drawn_singly_still_have_their_area():
    file = FileRow(name="f", kind="settled", tier="cold", size_bytes=40, oldest_ms=1, newest_ms=2)
    plot, others = lay_out([SHARD], {2: [file]}, total_bytes=400)
    assert (others.shard, others.size_bytes) == (None, 300)
    assert plot.box.width * plot.box.height == pytest.approx(2500)
    assert [patch[1:] for patch in plot.patches] == [
        ("active", 10, None),
        ("settled", 20, None),
        ("cold", 40, file),
        ("cold", 30, None),
    ]


def test_nothing_stored_is_no_picture():
    assert lay_out([], {}, 0) == []
