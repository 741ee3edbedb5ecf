from siltmq._kernels.chunk import Chunk
from siltmq._kernels.disk_jobs import address_of


def test_a_chunk_counts_a_view_for_as_long_as_any_slice_of_it_lives():
    chunk = Chunk(1 << 16)
    part, whole = chunk.view()[10:20], chunk.view()
    part[:] = b"0123456789"
    assert (whole[10:20], len(whole), chunk.views) == (b"0123456789", chunk.size, 2)
    assert address_of(whole) % 4096 == 0
    del whole
    assert chunk.views == 1
    del part
    assert chunk.views == 0
