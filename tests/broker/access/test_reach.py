from itertools import product

import msgpack
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._broker.access.reach import Reach
from siltmq._broker.access.rules import (
    Acl,
    Operation,
    Pattern,
    Permission,
    Resource,
    Rights,
    tables_of,
)

NAMES = ["".join(letters) for size in range(4) for letters in product("ab", repeat=size)]
OPERATIONS = Operation.READ, Operation.WRITE, Operation.DESCRIBE
acls = st.builds(
    Acl,
    st.just(Resource.TOPIC),
    st.sampled_from(["*", "a", "b", "aa", "ab"]),
    st.sampled_from(Pattern),
    st.just("User:ann"),
    st.sampled_from(["*", "10.0.0.1"]),
    st.sampled_from([*OPERATIONS, Operation.ALL]),
    st.sampled_from(Permission),
)


@settings(max_examples=60)
@given(st.lists(acls, max_size=5))
def test_a_reach_covers_exactly_what_the_rules_allow_on_any_node(rules):
    rights = Rights(list(tables_of(rules).values()))
    for operation in OPERATIONS:
        reach = rights.reach(operation)
        allowed = [name for name in NAMES if rights.on(name) >> operation & 1]
        assert list(filter(reach.covers, NAMES)) == allowed
        assert reach.is_everything == bool(rights.on_all >> operation & 1)
        assert Reach.carried(msgpack.unpackb(msgpack.packb(reach))) == reach
