from siltmq._kernels.key_hash import key_hash, mask_hashes


def hashes():
    return {key_hash(topic, bytes(size)) for topic in range(1, 50) for size in range(50)}


def test_topics_and_keys_of_every_length_hash_apart_unless_collisions_are_forced():
    mask_hashes(3)
    try:
        assert hashes() == {0, 1, 2, 3}
    finally:
        mask_hashes(2**64 - 1)
    assert len(hashes()) == 49 * 50


def test_the_hash_is_part_of_the_disk_format():
    assert key_hash(7, b"order-1042") == 0xBAE5BE907BCBD38
