from hypothesis import given
from hypothesis import strategies as st

from siltmq._broker.access import names

TENANTS = st.sampled_from(["default", "a", "a-", "a0", "ab"])
NAMES = st.lists(st.sampled_from(["@", ":", "a", "default", "é"]), max_size=5).map("".join)


@given(TENANTS, NAMES)
def test_a_qualified_name_belongs_to_one_tenant_whatever_the_client_spells(tenant, name):
    assert names.split(names.qualify(tenant, name)) == (tenant, name)


@given(TENANTS, TENANTS, st.text("-.09AZ_az", min_size=1, max_size=3))
def test_a_tenants_ranges_hold_its_topics_and_no_others(tenant, owner, name):
    qualified = names.qualify(owner, name)
    is_inside = any(first <= qualified < end for first, end in names.topic_ranges(tenant))
    assert is_inside == (tenant == owner)


def test_existing_names_are_the_default_tenants_and_derived_ones_stay_in_their_tenant():
    assert names.qualify("default", "orders") == "orders"
    assert names.derived("dlq.", "@acme:g") == "@acme:dlq.g"
