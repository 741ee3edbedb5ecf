import time

import pytest

from tests.clients.inspection import eventually
from tests.support.process import BrokerProcess
from tests.support.rest import Api


def values_in(api, topic):
    return sorted(each["value"] for each in api.get(f"topics/{topic}/messages")["messages"])


def send(api, path, **fields):
    return api.post(f"topics/{path}", **fields)["messages"][0]["id"]


def test_delayed_messages_are_listed_in_pages_and_cancelled_by_id_and_by_key(api):
    ids = [
        send(api, "later/messages", key=f"order-{n % 2}", value=str(n), delay=f"{n} days")
        for n in (3, 1, 2, 4)
    ]
    first = api.get("topics/later/delayed?limit=3")
    assert [each["value"] for each in first["messages"]] == ["1", "2", "3"]
    assert first["totals"] == {"delayed": 4}
    soonest = first["messages"][0]
    assert (soonest["id"], soonest["state"], soonest["key"]) == (ids[1], "delayed", "order-1")
    assert 0 <= soonest["at"] - soonest["timestamp"] - 86_400_000 < 60_000
    rest = api.get(f"topics/later/delayed?after={first['next']}")
    assert ([each["id"] for each in rest["messages"]], rest["next"]) == ([ids[3]], None)
    within = api.get(f"topics/later/delayed?key=order-1&from={soonest['at'] + 1}")["messages"]
    assert [each["value"] for each in within] == ["3"]

    assert api.post("topics/later/delayed/cancel", key="order-1") == {"cancelled": 2}
    assert api.post("topics/later/delayed/cancel", id=ids[2]) == {"cancelled": 1}
    assert [each["value"] for each in api.get("topics/later/delayed")["messages"]] == ["4"]
    assert values_in(api, "later") == []


def test_a_half_message_is_committed_or_rolled_back_once(api):
    yes, no = (send(api, "halves/half", value=value, group="shop") for value in ("yes", "no"))
    assert api.get("topics/halves/half")["totals"] == {"prepared": 2, "parked": 0}
    assert values_in(api, "halves") == []
    for _ in range(2):
        assert api.post(f"topics/halves/half/{yes}/commit") == {"id": yes, "outcome": "committed"}
        assert api.post(f"topics/halves/half/{no}/rollback")["outcome"] == "rolled back"
    assert api.ask("POST", f"topics/halves/half/{no}/commit", {}) == (
        409,
        {"detail": "the message has been rolled back"},
    )
    assert values_in(api, "halves") == ["yes"]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "why"),
    [
        ("POST", "messages", {"value": "", "delay": "400 days"}, 400, "more than a year"),
        ("POST", "messages", {"value": "", "deliver_at": 1_800_000_000}, 400, "like seconds"),
        ("POST", "half", {"value": ""}, 400, "group"),
        ("POST", "half", {"value": "", "group": "g" * 600}, 400, "1 to 512 bytes"),
        ("POST", "half", {"value": "", "group": "g", "first_check": "999d"}, 400, "up to a year"),
        ("POST", "half/seven/commit", {}, 400, "such as 0-17"),
        ("POST", "half/9-0/commit", {}, 404, "partitions are 0 to 2"),
        ("POST", "half/0-999999999999999999/commit", {}, 404, "no such message"),
        ("POST", "delayed/cancel", {}, 400, "either id or key"),
        ("GET", "delayed?limit=0", None, 400, "limit"),
        ("GET", "delayed?after=x", None, 400, "after"),
        ("GET", "delayed?keys=x", None, 400, "keys"),
        ("GET", "half?state=lost", None, 400, "state"),
    ],
)
def test_bad_input_is_refused_with_its_reason(api, method, path, body, status, why):
    send(api, "refusals/messages", value="")
    answer = api.ask(method, f"topics/refusals/{path}", body)
    assert (answer[0], why in answer[1]["detail"]) == (status, True), answer


def test_a_dead_producers_group_is_asked_after_a_kill_and_what_nobody_knows_is_parked(tmp_path):
    settings = {"half.max.checks": 1, "half.check.interval.ms": 100}
    with BrokerProcess(tmp_path, settings) as broker:
        api, group = Api(broker), "shop/eu"
        for value in ("known", "unknown"):
            send(api, "t/half", value=value, group=group, first_check=50)
        far = send(api, "t/half", value="far", group=group, first_check="30 days")
        time.sleep(0.3)  # longer than all of its checks would take
        broker.kill()
        broker.start()
        asked = api.post("producer-groups/shop%2Feu/checks", wait="30s", max_messages=9)["messages"]
        assert [(each["value"], each["checks"]) for each in asked] == [("known", 1), ("unknown", 1)]
        api.post(f"topics/t/half/{asked[0]['id']}/commit")
        eventually(lambda: api.get("topics/t/half")["totals"] == {"prepared": 1, "parked": 1})
        assert [each["id"] for each in api.get("topics/t/half?state=prepared")["messages"]] == [far]
        [parked] = api.get("topics/t/half?state=parked")["messages"]
        api.post(f"topics/t/half/{parked['id']}/commit")
        assert values_in(api, "t") == ["known", "unknown"]
