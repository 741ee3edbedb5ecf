import pytest

from tests.support.disk_use import forecast, measure


@pytest.mark.parametrize(
    ("size", "is_keyed", "batch"),
    [(100, False, 100), (100, True, 100), (100, True, 1), (64_000, False, 1)],
)
def test_the_forecast_is_near_what_a_real_run_leaves_on_disk(tmp_path, size, is_keyed, batch):
    def end_batch(producer, sent):
        if not sent % batch:
            producer.flush(60)

    shape = {"size": size, "is_keyed": is_keyed}
    used = measure(tmp_path, **shape, count=100 * batch, after_each=end_batch)
    expected = forecast(**shape, rate=1000, batch=batch)
    # The forecast gives every batch an entry in the index, which neighbours in a queue share.
    assert used * 0.97 < expected < used * 1.03 + 56 / batch
