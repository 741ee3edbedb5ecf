from types import SimpleNamespace

from siltmq._storage.cache.hot_window import HotBudget, HotWindow
from siltmq._storage.positions import position_in

MIB = 1 << 20


def window_on(budget, dropped):
    def open_segment(number):
        return SimpleNamespace(drop_cache=lambda *extent: dropped.append((number, *extent)))

    return HotWindow(open_segment, 0, budget)


def test_many_logs_together_keep_one_budget_and_the_newest_bytes():
    budget, dropped = HotBudget(16 * MIB), []
    windows = [window_on(budget, dropped) for _ in range(1000)]
    for window in windows:
        before = len(dropped)
        window.extend(0, 100_000)
        assert budget.used_bytes <= 24 * MIB + 100_000
        assert len(dropped) - before <= 32
    kept = [100_000 - window.kept_from for window in windows]
    assert sum(kept) == budget.used_bytes >= 16 * MIB
    assert kept == sorted(kept)
    assert all(window.start == window.kept_from for window in windows)


def test_a_busy_log_takes_the_place_of_an_idle_one_and_drops_across_segments():
    budget, of_idle, of_busy = HotBudget(4 * MIB), [], []
    idle, busy = window_on(budget, of_idle), window_on(budget, of_busy)
    idle.extend(0, 1000)
    busy.extend(0, 5 * MIB)
    busy.extend(position_in(1), position_in(1, 7 * MIB))
    assert of_idle == [(0, 0, 1000)]
    assert of_busy == [(0, 0, 5 * MIB), (1, 0, 3 * MIB)]
    assert busy.kept_from == position_in(1, 3 * MIB)


def test_a_closed_log_is_not_opened_again_and_its_share_comes_back():
    budget, dropped = HotBudget(0), []
    closed, other = window_on(budget, dropped), window_on(budget, [])
    closed.extend(0, MIB)
    closed.close()
    other.extend(0, 8 * MIB)
    assert (dropped, budget.used_bytes) == ([], 0)
