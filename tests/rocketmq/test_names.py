import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._broker.topics.topic import check_name
from siltmq._broker.work.rules import dead_letter_topic
from siltmq._config import Settings
from siltmq._config.share import resolve_share_settings
from siltmq._errors import RefusedError
from siltmq._rocketmq import names


def joined(*pieces):
    pieces += "a", "_", "x", "7C", "_x7C", "_xx7C", "retry", "RETRY", "dlq", "DLQ"
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=7).map("".join)


wire_names = joined("%", "|", "%RETRY%", "%DLQ%", "retry%").filter(lambda name: name.strip("%"))
own_names = joined(".", ".RETRY.", "retry.", "dlq.", ".DLQ.").filter(lambda name: name.strip("."))


@pytest.mark.parametrize(
    ("wire", "own"),
    [
        ("Orders_7-C", "Orders_7-C"),
        ("orders%eu", "orders.eu"),
        ("%RETRY%billing", "retry.billing"),
        ("%DLQ%shop%billing", "dlq.shop.billing"),
        ("retry%billing", ".RETRY.billing"),
        ("a|b", "a_x7Cb"),
        ("a_x7Cb", "a_xx7Cb"),
    ],
)
def test_topics_have_the_documented_names(wire, own):
    assert (names.topic_of(wire), names.wire_topic(own)) == (own, wire)


@given(wire_names, own_names)
def test_every_name_has_exactly_one_counterpart(wire, own):
    assert names.wire_topic(names.topic_of(wire)) == wire == names.wire_group(names.group_of(wire))
    assert names.topic_of(names.wire_topic(own)) == own == names.group_of(names.wire_group(own))


@given(wire_names | st.sampled_from(["g" * 200, "|" * 50]))
def test_a_groups_topics_are_legal_and_agree_with_its_work_queue(wire):
    group = names.group_of(wire)
    settings = resolve_share_settings(Settings(), {})
    assert names.topic_of(f"%RETRY%{wire}") == f"retry.{group}"
    assert names.topic_of(f"%DLQ%{wire}") == f"dlq.{group}" == dead_letter_topic(group, settings)
    check_name(f"retry.{group}")


@pytest.mark.parametrize("wire", ["", "a.b", "a b", "é", "a\n", "a" * 250, "|" * 63])
def test_a_name_without_a_counterpart_is_refused(wire):
    for convert in names.topic_of, names.group_of:
        with pytest.raises(RefusedError, match="name has"):
            convert(wire)


def test_a_group_that_rocketmq_cannot_name_has_no_wire_name():
    assert [names.wire_group(each) for each in ("a b", "a%b", "g" * 201, "")] == [None] * 4
    with pytest.raises(RefusedError, match="at most 200"):
        names.group_of("g" * 201)
