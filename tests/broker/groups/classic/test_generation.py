from hypothesis import given
from hypothesis import strategies as st

from siltmq._broker.groups import ClassicProfile, Identity
from siltmq._broker.groups.classic.generation import (
    Generation,
    decode_generation,
    encode_generation,
)
from siltmq._broker.groups.classic.roster import ClassicMember

int32 = st.integers(0, 2**31 - 1)
text = st.text()
members = st.builds(
    ClassicMember,
    st.builds(Identity, text, st.none() | text),
    st.builds(ClassicProfile, text, text, int32, int32, st.dictionaries(text, st.binary())),
    st.binary(),
)


def facts(generation):
    head = (generation.number, generation.time_ms, generation.leader_id)
    people = [
        (m.identity, m.profile, [*m.profile.protocols], m.assignment) for m in generation.members
    ]
    return head, generation.protocol_type, generation.protocol, people


@given(st.builds(Generation, int32, int32, text, text, text, st.lists(members, max_size=3)))
def test_a_generation_reads_back_as_written(generation):
    assert facts(decode_generation(encode_generation(generation))) == facts(generation)
