import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._rocketmq import ids

queues = st.integers(0, 31).flatmap(lambda bits: st.integers(0, 2**bits - 1))


@given(queues, st.integers(0, 2**62), st.integers(0, 2**29 - 1))
def test_a_physical_offset_leads_back_to_its_place_however_far_the_queue_has_come(
    queue, offset, age
):
    physical = ids.physical_offset(queue, offset)
    address = ids.address_of(physical)
    assert 0 <= physical < 2**63
    assert address.queue == queue
    assert address.offset_within(max(0, offset - age), offset + age + 1) == offset


@pytest.mark.parametrize(
    ("queue", "bits"), [(1023, 50), (1024, 47), (2**16 - 1, 44), (10**6, 38), (2**31 - 1, 29)]
)
def test_low_queue_ids_leave_more_room_for_offsets(queue, bits):
    assert ids.queue_base(queue)[1] == 2**bits


def test_an_offset_that_has_come_round_is_never_guessed():
    address = ids.address_of(ids.physical_offset(2**31 - 1, 5))
    assert address.offset_within(0, 2**29 + 5) == 5
    assert address.offset_within(0, 2**29 + 6) is None
    assert address.offset_within(6, 2**29 + 5) is None
    assert address.offset_within(0, 5) is None


@pytest.mark.parametrize("physical", [-1, 2**63, 7 << 60 | 5 << 29])
def test_a_number_that_no_message_has_is_no_address(physical):
    assert ids.address_of(physical) is None


def test_an_offset_id_has_the_host_the_port_and_the_physical_offset():
    made = ids.offset_message_id(ids.pack_host("127.0.0.1", 9876), 255)
    assert made == "7F0000010000269400000000000000FF"
    assert ids.physical_offset_in(made) == 255
    assert ids.physical_offset_in(ids.offset_message_id(ids.pack_host("::1", 1), 9)) == 9
    assert ids.physical_offset_in(made + "0") is None
