"""The checker goes red for each thing that it is there to catch."""

import pytest

from tests.faults.history import History, Message, Sighting, anomalies

QUEUE, OTHER_QUEUE = ("orders", 0), ("orders", 1)
A0, A1, A2, B0 = Message(0, 0), Message(0, 1), Message(0, 2), Message(1, 0)


def log(*messages, queue=QUEUE):
    return [Sighting(queue, offset, message) for offset, message in enumerate(messages)]


def kinds(stored, offsets=None, **told):
    history = History(sent=dict.fromkeys([A0, A1, A2, B0], QUEUE), **told)
    return {anomaly.kind for anomaly in anomalies(history, stored, offsets or {})}


def test_a_sound_history_passes():
    stored = log(A0, B0, A1)
    reread = stored[:2] + stored
    assert not kinds(stored, {QUEUE: 3}, acknowledged=stored, consumed=reread, committed={QUEUE: 2})


@pytest.mark.parametrize("stored", [log(A0), log(A0, A1)])
def test_a_write_without_an_answer_may_be_there_or_not(stored):
    assert not kinds(stored, acknowledged=log(A0))


def test_a_lost_write_is_caught():
    assert kinds(log(A0), acknowledged=log(A0, A1)) == {"lost"}


def test_a_write_that_was_acknowledged_without_an_offset_must_be_somewhere():
    acknowledged = [Sighting(QUEUE, None, A0), Sighting(QUEUE, None, A1)]
    assert not kinds(log(A0, A1), acknowledged=acknowledged)
    assert kinds(log(A0), acknowledged=acknowledged) == {"lost"}


def test_a_write_that_moved_to_another_offset_is_caught():
    assert kinds(log(A0), acknowledged=[Sighting(QUEUE, 1, A0)]) == {"lost"}


def test_a_duplicate_is_caught():
    assert kinds(log(A0, B0, A0)) == {"duplicated"}


def test_reordering_within_a_producer_is_caught():
    assert kinds(log(A0, A2, B0, A1)) == {"reordered"}


def test_a_message_that_was_not_sent_to_its_queue_is_caught():
    assert kinds(log(Message(9, 9))) == kinds(log(A0, queue=OTHER_QUEUE)) == {"never sent there"}


def test_a_gap_in_the_offsets_is_caught():
    assert kinds(log(A0, A1, A2)[::2]) == {"offsets not consecutive"}


def test_an_offset_with_two_values_is_caught():
    assert "two values at one offset" in kinds(log(B0), consumed=log(A0))
    assert "two values at one offset" in kinds([], acknowledged=log(A0) + log(B0))


def test_the_loss_of_what_a_consumer_saw_is_caught():
    assert kinds(log(A0), consumed=log(A0, A1)) == {"seen and gone"}


def test_a_consumer_that_was_not_shown_a_message_is_caught():
    assert kinds(log(A0, A1, A2), consumed=log(A0, A1, A2)[::2]) == {"skipped"}


@pytest.mark.parametrize("offsets", [{}, {QUEUE: 1}])
def test_a_lost_commit_is_caught(offsets):
    assert kinds(log(A0, A1), offsets, committed={QUEUE: 2}) == {"commit lost"}


def test_a_commit_past_the_end_is_caught():
    assert kinds(log(A0), {QUEUE: 2}) == {"commit past the end"}


def test_only_a_message_that_is_unordered_may_come_late():
    assert not kinds(log(A1, A2, A0), unordered={A0})
    assert kinds(log(A2, A0, A1), unordered={A0}) == {"reordered"}


def test_a_consumer_may_step_over_a_gap_but_not_over_a_message():
    stored = [Sighting(QUEUE, offset, each) for offset, each in [(0, A0), (2, A1), (5, A2)]]
    assert not kinds(stored, consumed=stored, topics_with_gaps={"orders"})
    assert kinds(stored, consumed=stored[::2], topics_with_gaps={"orders"}) == {"skipped"}
