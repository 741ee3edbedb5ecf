"""The routes for tenants, users and rules. Who may use each is in the table of rights."""

import pytest

from tests.http.locked import ADMIN, Locked
from tests.http.test_metrics import samples
from tests.support.access import LOCKED, key_file
from tests.support.rest import basic, bearer

PASSWORD = "correct horse é"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with Locked(LOCKED | key_file(tmp_path_factory.mktemp("keys"))) as locked:
        yield locked


@pytest.fixture
def admin(locked):
    return locked.api(ADMIN)


def member(locked, tenant, user=None, rights=None, **limits):
    admin, user = locked.api(ADMIN), user or f"of-{tenant}"
    admin.ask("POST", "tenants", {"name": tenant, **limits})
    admin.post("users", name=user, password=PASSWORD, tenant=tenant, rights=rights)
    return locked.api(basic(user, PASSWORD))


def test_a_new_user_works_in_its_tenant_and_sees_only_that_ones_usage(locked, admin):
    given = {"name": "acme", "produce_bytes_per_s": 1000000, "priority": "high"}
    status, created = admin.ask("POST", "tenants", given)
    assert (status, created | given, created["max_queues"]) == (201, created, None)
    status, user = admin.ask("POST", "users", {"name": "ann", "password": "pw", "tenant": "acme"})
    assert (status, len(user["rights"]), user["has_password"]) == (201, 3, True)
    ann = locked.api(basic("ann", "pw"))
    ann.post("topics/orders/messages", value="x" * 1000)
    ann.post("topics/orders/messages", value="later", delay="1d")
    ann.get("topics/orders/messages")
    usage = ann.get("tenants/acme")["usage"]
    assert min(usage[key] for key in ("bytes_in", "bytes_out", "stored_bytes")) >= 1000
    counts = "messages_in", "messages_out", "queues", "pending_timers"
    assert [usage[key] for key in counts] == [2, 1, 1, 1]
    assert ann.get("me") == {"user": "ann", "tenant": "acme", "is_admin": False}
    listed = {each["name"]: each for each in admin.get("tenants")["tenants"]}
    assert (listed["acme"]["usage"]["queues"], listed["default"]["is_complete"]) == (1, True)
    own, all_of_them = (samples(api.exchange("GET", "/metrics")[2]) for api in (ann, admin))
    assert own["siltmq_tenant_messages_in_total", "acme"] == 2
    assert own["siltmq_tenant_limit", "produce_bytes_per_s", "acme"] == 1e6
    assert not any("default" in key for key in own)
    assert all_of_them["siltmq_tenant_queues", "acme"] == 1
    assert admin.ask("POST", "tenants", given)[0] == 409
    assert admin.ask("POST", "users", {"name": "ann"})[0] == 409
    assert admin.ask("DELETE", "tenants/acme")[0] == 409


def test_limits_refuse_over_http_and_a_change_applies_at_once(locked, admin):
    user = member(locked, "small", max_queues=1, max_stored_bytes="1KB")
    user.post("topics/a/messages", value="x" * 2000)
    status, reply = user.ask("POST", "topics/a/messages", {"value": "x"})
    assert status == 503
    assert "the tenant is at its limit of stored bytes" in reply["detail"]
    assert user.ask("POST", "topics", {"name": "b"})[0] == 409
    changed = admin.patch("tenants/small", {"max_stored_bytes": None, "produce_bytes_per_s": 1})
    assert (changed["max_queues"], changed["max_stored_bytes"]) == (1, None)
    user.post("topics/a/messages", value="x" * 2000)
    assert user.ask("POST", "topics/a/messages", {"value": "x"})[0] == 429
    admin.patch("tenants/small", {"max_connections": 0})
    assert user.ask("GET", "me")[0] == 429
    refusals = admin.get("tenants/small")["usage"]["refusals"]
    assert [refusals[key] for key in ("stored_bytes", "queues", "connections")] == [1, 1, 1]


def test_limits_are_taken_as_people_type_them(admin):
    admin.post("tenants", name="typed")
    for key, given, value in (
        ("produce_bytes_per_s", "10 MB/s", 10_000_000),
        ("produce_bytes_per_s", 1e6, 1_000_000),
        ("produce_bytes_per_s", "None", None),
        ("fetch_bytes_per_s", "1.5MiB per second", 1_572_864),
        ("max_stored_bytes", "1.1GiB", 1_181_116_006),
        ("max_stored_bytes", -1, None),
        ("max_queues", "20,000", 20_000),
        ("max_pending_timers", "1m", 1_000_000),
        ("cache_share", "25 %", 0.25),
        ("cache_share", 0.125, 0.125),
        ("cache_share", 1, 1),
    ):
        assert admin.patch("tenants/typed", {key: given})[key] == value
    for key, given in (
        *(("produce_bytes_per_s", each) for each in (0, True, "fast", "1MB/min", "10Mbit/s", [])),
        *(("max_queues", each) for each in (1.5, -2, "1GB", 2**63, "9" * 99)),
        *(("cache_share", each) for each in (0, 25, "101%", "1GB")),
        *(("priority", each) for each in ("urgent", None)),
        ("max_queue", 1),
        ("name", "other"),
    ):
        status, reply = admin.ask("PATCH", "tenants/typed", {key: given})
        assert (status, reply["detail"].partition(":")[0]) == (400, key)
    assert admin.ask("POST", "tenants", {"name": "a:b"})[0] == 400
    assert admin.ask("DELETE", "tenants/typed") == (200, {"deleted": "typed"})
    assert admin.ask("GET", "tenants/typed")[0] == 404


def test_no_refusal_repeats_a_password(admin):
    secret = "s3cret-s3cret"
    for body in (
        {"password": secret},
        {"name": 5, "password": secret},
        {"name": "u", "pasword": secret},
        {"name": "u", "password": [secret]},
        {"name": "u", "password": f"{secret}\0"},
        {"name": "u", "password": f"{secret}\ud800"},
        {"name": "u", "password": secret * 100},
        {"name": "u", "password": secret, "tenant": "nowhere"},
        {"name": "u", "password": secret, "tenant": ""},
        {"name": "u", "password": secret, "rights": [{"operation": "read", "resource": "topic"}]},
        f'{{"name": "u", "password": "{secret}"'.encode(),
        [secret],
    ):
        status, _, text = admin.exchange("POST", "users", body)
        assert status in (400, 404), text
        assert secret not in text
    assert admin.ask("GET", "users/u")[0] == 404


def test_a_user_without_rights_keeps_its_own_password_and_tokens(locked):
    user = member(locked, "own", "olga", rights=[])
    _, headers, _ = user.exchange("POST", "users/olga/tokens", {"lifetime": "1h"})
    assert headers["cache-control"] == "no-store"
    issued = user.post("users/olga/tokens", label="ci")
    by_token = locked.api(bearer(issued["token"]))
    assert issued["token"] not in str(shown := by_token.get("users/olga"))
    assert [(each["label"], each["expires_ms"] is None) for each in shown["tokens"]] == [
        ("", False),
        ("ci", True),
    ]
    assert by_token.ask("PATCH", "users/olga", {"password": "stolen"})[0] == 403
    assert user.ask("PATCH", "users/olga", {"rights": []})[0] == 403
    assert user.ask("DELETE", f"users/olga/tokens/{issued['id']}")[0] == 200
    assert by_token.ask("GET", "me")[0] == 401
    user.patch("users/olga", {"password": "newer"})
    assert user.ask("GET", "me")[0] == 401
    assert locked.api(basic("olga", "newer")).get("me")["user"] == "olga"


def test_only_a_generated_secret_comes_back_and_only_once(locked, admin):
    member(locked, "keyed", "kim")
    made = admin.post("users/kim/keys")
    given = admin.post("users/kim/keys", access_key="old-key", secret_key="old-secret")
    assert (len(made["secret_key"]), given) == (43, {"access_key": "old-key", "secret_key": None})
    shown = admin.get("users/kim"), admin.get("users?every_tenant=true")
    assert [key["access_key"] for key in shown[0]["keys"]] == [made["access_key"], "old-key"]
    assert not any(each in str(shown) for each in (made["secret_key"], "old-secret", PASSWORD))


def test_rules_are_added_all_or_none_and_only_in_their_users_tenant(locked, admin):
    user = member(locked, "ruled", "ruth", rights=[])
    inside = locked.api(ADMIN | {"Siltmq-Tenant": "ruled"})
    rule = {"user": "ruth", "operation": "create", "resource": "topic"}
    rule |= {"name": "pay", "pattern": "prefixed"}
    assert "is of tenant ruled" in admin.ask("POST", "acls", {"acls": [rule]})[1]["detail"]
    assert inside.ask("POST", "acls", {"acls": [rule, rule | {"host": "localhost"}]})[0] == 400
    assert inside.get("acls") == {"tenant": "ruled", "acls": []}
    inside.post("acls", acls=[rule])
    assert [user.ask("POST", "topics", {"name": name})[0] for name in ("pay1", "x")] == [201, 403]
    listed = inside.get("acls?user=ruth")["acls"]
    assert inside.post("acls/delete", acls=[*listed, rule | {"name": "x"}])["acls"] == listed
    assert user.ask("POST", "topics", {"name": "pay2"})[0] == 403
