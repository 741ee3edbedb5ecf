import pytest

from siltmq._priority import courtesy


@pytest.mark.parametrize(("taken_s", "offers"), [(0.0005, 100), (0.004, 2)])
def test_the_core_is_seldom_offered_to_a_thread_that_keeps_it(monkeypatch, taken_s, offers):
    times_s = [0.0]
    monkeypatch.setattr(courtesy, "perf_counter", lambda: times_s[-1])
    monkeypatch.setattr("os.sched_yield", lambda: times_s.append(times_s[-1] + taken_s))
    polite = courtesy.Courtesy()
    for _ in range(100):
        polite.offer_core()
        times_s[-1] += 0.001
    assert len(times_s) - 1 == offers
