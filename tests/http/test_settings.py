import pytest


def test_a_topic_is_created_with_settings_which_change_one_by_one(api):
    settings = {"retention.ms": "3 days", "index.keys": False, "max.message.bytes": 5000}
    body = {"name": "set.up", "partitions": 2, "settings": settings}
    status, topic = api.ask("POST", "topics", body)
    own = {"retention.ms": "259200000", "index.keys": "false", "max.message.bytes": "5000"}
    assert (status, topic["name"], topic["partitions"], topic["settings"]) == (
        201,
        "set.up",
        2,
        own,
    )
    assert api.ask("POST", "topics", body) == (409, {"detail": "topic set.up already exists"})
    assert api.ask("POST", "topics/set.up/messages", {"value": "x" * 5000})[0] == 413

    changed = api.patch("topics/set.up/settings", {"max.message.bytes": "8MiB", "index.keys": None})
    assert changed["settings"] == {"retention.ms": "259200000", "max.message.bytes": "8388608"}
    assert changed["defaults"]["index.keys"] == "true"
    assert api.get("topics/set.up") == changed
    api.post("topics/set.up/messages", value="x" * 6_000_000)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "part"),
    [
        ("POST", "topics", {"name": "a b"}, 400, "a topic's name has"),
        ("POST", "topics", {"name": "t", "partitions": 0}, 400, "partitions: "),
        ("POST", "topics", {"name": "t", "replication_factor": 2}, 400, "replica"),
        ("POST", "topics", {"name": "t", "settings": {"retention.m": 1}}, 400, "retention.ms"),
        ("POST", "topics", {"name": "t", "settings": {"a": []}}, 400, "settings.a: it must be"),
        ("GET", "topics/t", None, 404, "does not exist"),
        ("PATCH", "topics/t/settings", {}, 404, "does not exist"),
        ("PATCH", "groups/g/settings", {"share.ordered": "maybe"}, 400, "share.ordered: "),
        ("PATCH", "groups/g/settings", {"\ud800": 1}, 400, "surrogate"),
        ("PATCH", "groups/g/settings", [], 400, "body: "),
        ("GET", "groups/%FF/settings", None, 400, "group: it is not percent-encoded UTF-8"),
        ("GET", f"groups/{'g' * 513}/settings", None, 400, "at most 512 bytes"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_refusal_says_why(api, method, path, body, status, part):
    code, reply = api.ask(method, path, body)
    assert (code, part in reply["detail"]) == (status, True), reply


def test_a_groups_settings_may_come_before_the_group(api):
    changed = api.patch("groups/early/settings", {"share.record.lock.duration.ms": "45s"})
    assert changed["settings"] == {"share.record.lock.duration.ms": "45000"}
    assert api.get("groups/early/settings") == changed
    assert api.patch("groups/early/settings", dict.fromkeys(changed["settings"]))["settings"] == {}


def test_a_web_page_cannot_change_settings(api):
    origin = {"Origin": "https://page.example"}
    assert api.ask("PATCH", "groups/paged/settings", {"share.ordered": True}, origin)[0] == 403
    assert api.get("groups/paged/settings")["settings"] == {}
