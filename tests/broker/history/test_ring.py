from siltmq._broker.history.ring import DAY_S, Ring, SurveyPace


def test_a_ring_keeps_an_hour_finely_and_a_day_coarsely_and_no_more():
    ring, end_s = Ring(), 2 * DAY_S
    for at_s in range(0, end_s + 1, 5):
        ring.add(at_s, None)
    times_s = [at_s for at_s, _ in ring.entries()]
    assert times_s == sorted(set(times_s))
    assert times_s[-720:] == list(range(end_s - 3595, end_s + 1, 5))
    assert DAY_S - 240 <= times_s[0] <= DAY_S
    assert len(times_s) < 1450
    assert ring.since(end_s - 12)[0][0] == end_s - 15
    assert ring.since(0) == ring.entries()


def test_a_survey_rests_by_its_cost_but_not_for_ever_after_a_stall():
    pace = SurveyPace()
    assert pace.is_due(0, 50)
    pace.note(0, 1)
    assert (pace.is_due(50, 50), pace.is_due(51, 50)) == (False, True)
    pace.note(0, 1000)
    assert pace.is_due(1100, 50)
