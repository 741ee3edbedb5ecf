import pytest

from tests.support.access import ADMIN
from tests.support.admin_requests import codes
from tests.support.sasl import LoginError, upsertion

SHA_256, SHA_512 = 1, 2


def alter(client, *upsertions, deleting=()):
    deletions = [{"name": name, "mechanism": mechanism} for name, mechanism in deleting]
    fields = {"upsertions": upsertions, "deletions": deletions}
    return codes(client.ask("alter_user_scram_credentials", 0, **fields).results)


def describe(client, *names):
    """Each user's iterations by mechanism, or the name of its error."""
    users = [{"name": name} for name in names] or None
    return {
        each.user: {info.mechanism: info.iterations for info in each.credential_infos}
        or each.error_code.name
        for each in client.ask("describe_user_scram_credentials", 0, users=users).results
    }


def test_a_user_is_made_changed_and_removed_by_its_credentials(locked, new_boss):
    boss, name = new_boss(), "a=b,c"
    assert alter(boss, upsertion(name), upsertion(name, "long", SHA_512, 4097)) == ["none"]
    assert describe(boss, name) == {name: {SHA_256: 4096, SHA_512: 4097}}
    client = locked.client(name, "long", mechanism="SCRAM-SHA-512")
    assert alter(client, upsertion("friend")) == ["cluster_authorization_failed"]

    assert alter(boss, upsertion(name, "new"), deleting=[(name, SHA_512)]) == ["none"]
    locked.client(name, "new", mechanism="SCRAM-SHA-256")
    for password, mechanism in ("long", "SCRAM-SHA-512"), (None, "SCRAM-SHA-256"):
        with pytest.raises(LoginError):
            locked.client(name, password, mechanism=mechanism)

    assert alter(boss, deleting=[(name, SHA_256)]) == ["none"]
    assert client.was_closed()
    assert list(describe(boss)) == [boss.name]
    locked.audited(action="alter credentials", outcome="done", user=boss.name, name=name)


def test_another_tenants_users_are_neither_shown_nor_changed(locked, new_boss):
    boss, other = new_boss(), new_boss()
    names = other.name, ADMIN, "nobody"
    assert describe(boss, *names) == dict.fromkeys(names, "resource_not_found")
    assert alter(boss, deleting=[(name, SHA_256) for name in names]) == ["resource_not_found"] * 3
    assert "none" not in alter(boss, upsertion(other.name, "mine"), upsertion(ADMIN, "mine"))
    locked.client(other.name, mechanism="SCRAM-SHA-256")


def test_a_users_bad_credential_leaves_it_as_it_was_and_others_go_on(new_boss):
    boss = new_boss()
    faults = [{"iterations": 4095}, {"iterations": 16_385}, {"salt": b""}, {"name": ""}]
    bad = [
        upsertion(f"u{n}") | fault for n, fault in enumerate([*faults, {"salted_password": b"x"}])
    ]
    assert alter(boss, *bad, upsertion("sound")) == ["unacceptable_credential"] * 5 + ["none"]
    assert alter(boss, upsertion("u"), upsertion("u", mechanism=3)) == [
        "unsupported_sasl_mechanism"
    ]
    assert alter(boss, upsertion("sound"), deleting=[("sound", SHA_256)]) == ["duplicate_resource"]
    assert alter(boss, deleting=[("sound", SHA_512)]) == ["resource_not_found"]
    assert describe(boss).keys() == {boss.name, "sound"}
    assert describe(boss, "sound", "sound") == {"sound": "duplicate_resource"}
