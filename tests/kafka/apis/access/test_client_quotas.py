import pytest

from tests.support.admin_requests import codes

EXACT, DEFAULT, ANY = 0, 1, 2
IN, OUT = "producer_byte_rate", "consumer_byte_rate"
ENTITIES = (
    (("user", "ann"),),
    (("user", None),),
    (("client-id", "app"),),
    (("client-id", None),),
    (("user", "ann"), ("client-id", "app")),
    (("user", "bob"), ("client-id", None)),
)
ANN = ENTITIES[0]


def entry(entity, *changes):
    """A change is a key and a value, or None to remove it."""
    ops = [{"key": k, "value": float(v or 0), "remove": v is None} for k, v in changes]
    return {"entity": [{"entity_type": t, "entity_name": n} for t, n in entity], "ops": ops}


def alter(client, *entries, version=1, **fields):
    return codes(client.ask("alter_client_quotas", version, entries=entries, **fields).entries)


def describe(client, *components, strict=False, version=1):
    asked = [{"entity_type": t, "match_type": how, "match": n} for t, how, n in components]
    reply = client.ask("describe_client_quotas", version, components=asked, strict=strict)
    return reply.error_code.name if reply.error_code else dict(map(_pair, reply.entries))


def _pair(described):
    entity = tuple((each.entity_type, each.entity_name) for each in described.entity)
    return entity, {each.key: each.value for each in described.values}


@pytest.mark.parametrize("version", [0, 1])
def test_quotas_are_set_changed_and_removed_within_a_tenant(locked, new_boss, version):
    boss, other = new_boss(), new_boss()
    assert alter(boss, entry(ANN, (IN, 10), (OUT, 20)), version=version) == ["none"]
    assert alter(boss, entry(ANN, (IN, 99)), validate_only=True) == ["none"]
    assert describe(other) == {}
    alter(other, entry(ANN, (IN, None)))
    assert describe(boss, version=version) == {ANN: {IN: 10, OUT: 20}}
    alter(boss, entry(ANN, (IN, None), (OUT, 30)))
    assert describe(boss) == {ANN: {OUT: 30}}
    alter(boss, entry(ANN, (OUT, None)))
    assert describe(boss) == {}
    locked.audited(action="alter quota", outcome="done", tenant=boss.name, name="ann")


def test_a_filter_picks_the_entities_that_kafkas_does(new_boss):
    boss = new_boss()
    assert set(alter(boss, *(entry(each, (IN, 1000)) for each in ENTITIES))) == {"none"}
    for components, loosely, strictly in [
        ([], "012345", ""),
        ([("user", EXACT, "ann")], "04", "0"),
        ([("user", DEFAULT, None)], "1", "1"),
        ([("user", ANY, None)], "0145", "01"),
        ([("client-id", DEFAULT, None)], "35", "3"),
        ([("client-id", ANY, None), ("user", ANY, None)], "45", "45"),
        ([("ip", ANY, None)], "", ""),
    ]:
        for strict, numbers in (False, loosely), (True, strictly):
            found = describe(boss, *components, strict=strict)
            assert found.keys() == {ENTITIES[int(number)] for number in numbers}, components
    assert describe(boss, ("topic", ANY, None)) == "unsupported_version"
    for components in (
        [("", ANY, None)],
        [("user", EXACT, None)],
        [("user", DEFAULT, "ann")],
        [("user", 3, None)],
        [("user", ANY, None)] * 2,
        [("user", ANY, None), ("ip", ANY, None)],
    ):
        assert describe(boss, *components) == "invalid_request", components


def test_what_is_not_enforced_or_makes_no_sense_is_refused_alone(new_boss):
    boss, good = new_boss(), entry(ENTITIES[2], (IN, 5))
    bad = [entry(ANN, (key, 1)) for key in ("request_percentage", "controller_mutation_rate")]
    bad += [entry(ANN, (OUT, 1), (IN, value)) for value in (0, -1, 1.5, float("inf"), float("nan"))]
    bad += [
        entry(ANN, (IN, 1), (IN, 2)),
        entry([("ip", "10.0.0.1")], ("connection_creation_rate", 1)),
    ]
    bad += [entry(entity, (IN, 1)) for entity in ([], [("user", "")], [*ANN, ("user", "bob")])]
    for each in bad:
        assert alter(boss, each, good) == ["invalid_request", "none"], each
    assert alter(boss, entry(ANN, (IN, 1)), entry(ANN, (OUT, 1))) == ["invalid_request"]
    assert describe(boss) == {ENTITIES[2]: {IN: 5}}
