import pytest

from siltmq._planning import plan, read_inputs

TB = 10**12


def planned(**given):
    return plan(read_inputs({"size": "4KB", "rate": "20000", "retention": "3d"} | given))


def test_4_kb_at_20_000_a_second_is_6_912_tb_a_day():
    result = planned()
    assert (result.bytes_per_day, result.retained_bytes) == (6_912_000_000_000, 20_736_000_000_000)
    assert 1.5 < result.recommended_bytes / result.retained_bytes < 2
    assert result.recommended_bytes == result.forecast_bytes * 3 // 2
    assert planned(headroom="2x").recommended_bytes == 2 * result.forecast_bytes


def test_replicas_multiply_compression_divides_and_nodes_share():
    result = planned(replicas="3", nodes="6", compression="4:1")
    assert (result.bytes_per_day, result.retained_bytes) == (
        1_728 * TB // 1000,
        15_552 * TB // 1000,
    )
    assert result.recommended_bytes_per_node == pytest.approx(result.recommended_bytes / 6)


def test_the_tiers_divide_the_retention_and_the_cold_one_holds_one_copy():
    result = planned(retention="30d", replicas="3", warm_after="1d", cold_after="7d", keys="0")
    days = {tier.name: tier.retained_bytes / result.bytes_per_day for tier in result.tiers}
    assert days == {"hot": 3 * 1, "warm": 3 * 6, "cold": 23}
    hot, warm, cold = result.tiers
    assert cold.recommended_bytes_per_node is None
    assert result.recommended_bytes_per_node == (hot.recommended_bytes + warm.recommended_bytes) / 3


def test_the_key_index_stays_on_the_hot_disk_for_the_whole_retention():
    (hot, cold), (bare_hot, bare_cold) = (planned(cold_after="1d", keys=n).tiers for n in "10")
    assert hot.forecast_bytes - bare_hot.forecast_bytes == 32 * 20_000 * 3 * 86_400
    assert cold == bare_cold


def test_a_tier_that_no_message_reaches_is_left_out_with_a_note():
    result = planned(warm_after="2d", cold_after="1d")
    assert [tier.name for tier in result.tiers] == ["hot", "cold"]
    assert "warm tier stays empty" in result.notes[0]


def test_the_network_carries_followers_consumers_and_uploads():
    result = planned(replicas="3", consumers="4", cold_after="1d")
    ingest = 80_000_000
    assert result.network_in_bytes_per_s_per_node == pytest.approx(ingest, rel=0.01)
    assert result.network_out_bytes_per_s_per_node == pytest.approx(ingest * 7 / 3, rel=0.01)
    assert result.hot_window_bytes_per_node == pytest.approx(30 * ingest, rel=0.02)


def test_partitions_keep_slow_consumers_up_and_spread_evenly():
    assert planned().partitions == 12
    assert planned(consumer_rate="500", nodes="7").partitions == 63
    assert planned(rate="1/day").partitions == 1


@pytest.mark.parametrize("mix", ["1KB:90%,64KB:10%", "p90=1KB,p99=64KB"])
def test_a_mix_is_planned_for_its_worst_percentile_unless_told_otherwise(mix):
    result = planned(size=mix)
    assert result.recommended_bytes == planned(size="64KB").recommended_bytes
    assert result.mean_size_bytes == planned(size=mix, percentile="mean").size_bytes == 7300
    assert result.forecast_bytes_at_mean_size < result.forecast_bytes / 8
    assert [planned(size=mix, percentile=p).size_bytes for p in ("p90", "p95")] == [1000, 64_000]
