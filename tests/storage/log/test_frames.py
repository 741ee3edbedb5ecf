from siltmq._storage.log.frames import DROP_ROW, drop_payloads


def test_a_large_drop_is_cut_into_frames_that_cover_it_exactly():
    queues = [range(1, 4), range(10, 20_000), range(30_000, 30_001)]
    frames = [[range(*row) for row in DROP_ROW.iter_unpack(rows)] for rows in drop_payloads(queues)]
    assert [sum(map(len, frame)) for frame in frames] == [8192, 8192, 3610]
    assert [n for frame in frames for ids in frame for n in ids] == [n for q in queues for n in q]
