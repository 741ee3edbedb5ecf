import pytest

from tests.support.admin_requests import codes, create_topic, partition_counts
from tests.support.sasl import upsertion

ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
TOPIC, GROUP, CLUSTER = 2, 3, 4
ALL, READ, WRITE, DESCRIBE = 2, 3, 4, 8
DENY, ALLOW = 2, 3
FIELDS = "resource_type", "resource_name", "resource_pattern_type", "principal", "host"
FIELDS += "operation", "permission_type"

RULES = (
    (TOPIC, "orders", LITERAL, "User:ann", "*", READ, ALLOW),
    (TOPIC, "orders", LITERAL, "User:ann", "10.0.0.1", WRITE, DENY),
    (TOPIC, "orders", PREFIXED, "User:ann", "*", ALL, ALLOW),
    (TOPIC, "ord", PREFIXED, "User:bob", "*", READ, ALLOW),
    (TOPIC, "*", LITERAL, "User:*", "*", DESCRIBE, ALLOW),
    (GROUP, "orders", LITERAL, "User:bob", "::1", READ, ALLOW),
    (TOPIC, "*", PREFIXED, "User:bob", "*", READ, DENY),
)
PICKED = [
    ({}, "0123456"),
    ({"resource_type_filter": GROUP}, "5"),
    ({"resource_name_filter": "orders"}, "0125"),
    ({"resource_name_filter": "orders", "pattern_type_filter": LITERAL}, "015"),
    ({"resource_name_filter": "orders", "pattern_type_filter": PREFIXED}, "2"),
    ({"resource_name_filter": "orders", "pattern_type_filter": MATCH}, "012345"),
    ({"resource_name_filter": "ordinary", "pattern_type_filter": MATCH}, "34"),
    ({"resource_name_filter": "*"}, "46"),
    ({"resource_name_filter": ""}, ""),
    ({"pattern_type_filter": MATCH}, "0123456"),
    ({"pattern_type_filter": PREFIXED}, "236"),
    ({"principal_filter": "User:ann"}, "012"),
    ({"principal_filter": "User:*"}, "4"),
    ({"host_filter": "*"}, "02346"),
    ({"host_filter": "0:0:0:0:0:0:0:1"}, "5"),
    ({"operation": READ}, "0356"),
    ({"operation": ALL}, "2"),
    ({"permission_type": DENY}, "16"),
]


def acl_filter(**fields):
    numbers = "resource_type_filter", "pattern_type_filter", "operation", "permission_type"
    return dict.fromkeys(numbers, ANY) | fields


def create(client, *rules, version=3):
    creations = [dict(zip(FIELDS, rule, strict=True)) for rule in rules]
    return codes(client.ask("create_acls", version, creations=creations).results)


def delete(client, *filters, version=3):
    return client.ask("delete_acls", version, filters=filters).filter_results


def as_rule(resource, entry):
    where = resource.resource_type, resource.resource_name, resource.pattern_type
    return *where, entry.principal, entry.host, entry.operation, entry.permission_type


def described(client, version=3, **fields):
    """But for the rules of the tenant's first user."""
    reply = client.ask("describe_acls", version, **acl_filter(**fields))
    assert not reply.error_code, reply.error_message
    rules = [as_rule(resource, each) for resource in reply.resources for each in resource.acls]
    return sorted(rule for rule in rules if "tenant" not in rule[3])


def test_a_filter_picks_the_rules_that_kafkas_does(client):
    assert described(client) == []
    for fields, numbers in PICKED:
        assert set(create(client, *RULES)) == {"none"}
        picked = sorted(RULES[int(number)] for number in numbers)
        assert described(client, **fields) == picked, fields
        (result,) = delete(client, acl_filter(**fields))
        assert sorted(as_rule(each, each) for each in result.matching_acls) == picked, fields
        assert described(client) == sorted(set(RULES) - set(picked))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_rules_belong_to_a_tenant_and_are_audited(locked, new_boss, version):
    boss, other = new_boss(), new_boss()
    assert create(boss, RULES[0], RULES[0], RULES[1], version=version) == ["none"] * 3
    assert described(other) == []
    assert not delete(other, acl_filter(principal_filter="User:ann"))[0].matching_acls
    assert described(boss, version) == sorted(RULES[:2])
    overlapping = acl_filter(operation=READ), acl_filter(principal_filter="User:ann")
    assert [len(r.matching_acls) for r in delete(boss, *overlapping, version=version)] == [1, 2]
    for action in "create acl", "delete acl":
        locked.audited(action=action, outcome="done", tenant=boss.name, name="orders")


def test_a_bad_rule_or_filter_is_refused_alone(new_boss):
    boss, good = new_boss(), RULES[0]
    flaws = [(0, 0), (0, ANY), (0, CLUSTER), (0, 99), (1, ""), (2, ANY), (2, MATCH), (3, "ann")]
    flaws += [(4, "somewhere"), (5, ANY), (5, -1), (6, ANY)]
    bad = [(*good[:at], value, *good[at + 1 :]) for at, value in flaws]
    assert create(boss, *bad, RULES[3]) == ["invalid_request"] * len(bad) + ["none"]
    unknown = [acl_filter(**{field: 0}) for field in acl_filter()]
    assert set(codes(boss.ask("describe_acls", 3, **each) for each in unknown)) == {
        "invalid_request"
    }
    assert codes(delete(boss, *unknown, acl_filter(operation=WRITE))) == ["invalid_request"] * 4 + [
        "none"
    ]
    assert described(boss) == [RULES[3]]


def test_a_rule_reaches_an_open_connection_at_once(locked, new_boss):
    boss = new_boss()
    create_topic(boss)
    boss.ask("alter_user_scram_credentials", 0, upsertions=[upsertion("ann")])
    ann = locked.client("ann")
    assert partition_counts(ann) == {}
    assert (
        create(ann, RULES[0])
        == codes(delete(ann, acl_filter()))
        == ["cluster_authorization_failed"]
    )
    create(boss, RULES[0])
    assert partition_counts(ann) == {"orders": 1}
    delete(boss, acl_filter(principal_filter="User:ann"))
    assert partition_counts(ann) == {}


def test_many_filters_that_pick_the_same_rules_get_a_bounded_reply(client):
    create(client, *[(TOPIC, f"t{n}", *RULES[0][2:]) for n in range(101)])
    counts = [len(each.matching_acls) for each in delete(client, *[acl_filter()] * 110)]
    assert counts == [101] * 100 + [0] * 10
