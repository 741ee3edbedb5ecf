"""A sound history passes, and each change that spoils it is caught."""

import pytest

from tests.faults.history import Message
from tests.soak import plan
from tests.soak.checks import anomalies
from tests.soak.events import Event, Lease, Scan, decode, encode, format_event, parse_event

AUDITORS = [plan.auditor_of(node_id) for node_id in plan.NODES]
GROUP = "classic-readers"
ORDERS = [Message("orders", number) for number in range(3)]
TIMER, HALF, ROLLED_BACK, POISON = (Message("curl-sender", number) for number in range(4))
BOOKED, ABORTED = Message("teller", 0), Message("teller", 1)
OLD, NEW, DELETE, PASSING = (Message("rows", number) for number in range(4))


def seen(at_ms, topic, message, offset):
    """By every auditor and group."""
    return [
        *(Event(at_ms, each, "stored", topic, message, 0, offset) for each in AUDITORS),
        *(
            Event(at_ms, each, "read", topic, message, 0, offset, "a")
            for each in plan.READING_GROUPS
        ),
    ]


def written(topic, message, offset, key=None):
    return [
        Event(10, message.producer, "sent", topic, message, 0, detail=key),
        Event(11, message.producer, "acknowledged", topic, message, 0, offset),
    ]


def worked(message, delivery, at_ms):
    return Event(
        at_ms, "curl", "leased", "http", message, detail=Lease(delivery, at_ms, at_ms + 50)
    )


def scanned(end, **values):
    return Event(99, AUDITORS[0], "scanned", plan.TABLE, None, 0, end, Scan(0, values))


SOUND = [
    *(event for n, each in enumerate(ORDERS) for event in written("orders", each, n)),
    *(event for n, each in enumerate(ORDERS) for event in seen(20, "orders", each, n)),
    Event(10 + plan.RETENTION_MS, "sampler", "trimmed", "orders", None, 0, 2),
    Event(10, "teller", "staged", "ledger", BOOKED, 0),
    Event(15, "teller", "due", "ledger", BOOKED),
    Event(16, "teller", "acknowledged", "ledger", BOOKED, 0),
    Event(16, "teller", "committed", plan.BOOKMARKS, None, 0, 1),
    Event(17, "teller", "staged", "ledger", ABORTED, 0),
    Event(18, "teller", "withdrawn", "ledger", ABORTED, 0),
    Event(19, "teller", "resumed", plan.BOOKMARKS, None, 0, 1),
    *seen(20, "ledger", BOOKED, 0),
    Event(10, "curl-sender", "held", "http", TIMER, detail=100),
    Event(11, "curl-sender", "acknowledged", "http", TIMER, offset=0),
    Event(12, "curl-sender", "held", "http", HALF),
    Event(13, "curl-sender", "acknowledged", "http", HALF),
    Event(14, "curl-sender", "held", "http", ROLLED_BACK),
    Event(15, "curl-checker", "withdrawn", "http", ROLLED_BACK),
    *written("http", POISON, 3),
    Event(50, "curl-checker", "due", "http", HALF),
    *seen(20, "http", POISON, 3),
    *seen(50, "http", HALF, 4),
    *seen(100, "http", TIMER, 5),
    *(worked(POISON, n + 1, 20 + 50 * n) for n in range(plan.MAX_DELIVERIES)),
    Event(300, AUDITORS[0], "stored", "dlq.curl", POISON, 0, 0),
    worked(HALF, 1, 60),
    Event(61, "curl", "done", "http", HALF, detail=True),
    worked(TIMER, 1, 110),
    Event(111, "curl", "done", "http", TIMER, detail=False),
    *written(plan.TABLE, OLD, 0, "hot"),
    *written(plan.TABLE, NEW, 1, "hot"),
    *written(plan.TABLE, PASSING, 2, "passing"),
    *written(plan.TABLE, DELETE, 3, "passing"),
    scanned(1, hot=OLD),
    scanned(3, hot=NEW, passing=PASSING),
    scanned(4, hot=NEW),
]


def matches(event, fields):
    return all(getattr(event, name) == value for name, value in fields.items())


def without(**fields):
    return [event for event in SOUND if not matches(event, fields)]


def changed(changes, **fields):
    return [event._replace(**changes) if matches(event, fields) else event for event in SOUND]


def kinds(events):
    return {each.kind for each in anomalies([parse_event(format_event(e)) for e in events])}


def test_a_sound_history_passes():
    assert not kinds(SOUND)


def test_a_send_without_an_answer_may_be_stored_late_or_never():
    never, late = Message("curl-sender", 9), Message("orders", -1)
    sends = [Event(1, "", "sent", "http", never), Event(1, "", "sent", "orders", late, 0)]
    assert not kinds([*SOUND, *sends, *seen(30, "orders", late, 3)])


def unseen(message):
    return [
        each for each in SOUND if each.message != message or each.kind not in ("stored", "read")
    ]


SPOILED = {
    "lost": {
        "everywhere": unseen(ORDERS[2]),
        "on one node": without(client=AUDITORS[2], message=ORDERS[2]),
        "a timer": unseen(TIMER),
        "a half message": unseen(HALF),
        "a transaction": unseen(BOOKED),
        "moved": changed({"offset": 7}, kind="acknowledged", message=POISON),
    },
    "duplicated": {
        "a message": SOUND + seen(30, "orders", ORDERS[2], 3),
        "a timer": SOUND + seen(200, "http", TIMER, 6),
    },
    "two values at one offset": {"": changed({"offset": 1}, kind="acknowledged", offset=2)},
    "seen and gone": {
        "read": [*SOUND, Event(30, GROUP, "read", "orders", ORDERS[0], 0, 3, "a")],
        "leased": [*SOUND, worked(Message("curl-sender", 9), 1, 5)],
    },
    "reordered": {
        "": [
            *(event for n, each in enumerate(ORDERS[::-1]) for event in written("orders", each, n)),
            *(event for n, each in enumerate(ORDERS[::-1]) for event in seen(9, "orders", each, n)),
        ]
    },
    "offsets not consecutive": {"": unseen(ORDERS[1])},
    "never sent there": {"": without(kind="sent", message=ORDERS[0])},
    "aborted read": {
        "a transaction": SOUND + seen(30, "ledger", ABORTED, 2),
        "a half message": [*SOUND, worked(ROLLED_BACK, 1, 500)],
    },
    "early": {
        "a timer": changed({"at_ms": 99}, client=GROUP, message=TIMER),
        "a half message": changed({"at_ms": 49}, kind="stored", message=HALF),
        "one that nobody committed": without(kind="due", message=HALF),
        "an open transaction": changed({"at_ms": 14}, kind="read", message=BOOKED),
    },
    "skipped": {"": without(client=GROUP, message=HALF)},
    "read out of order": {"": [*SOUND, Event(30, GROUP, "read", "orders", ORDERS[1], 0, 1, "a")]},
    "unread": {"": without(client=GROUP, message=ORDERS[2])},
    "commit lost": {"": changed({"offset": 0}, kind="resumed")},
    "unfinished": {
        "not done": without(kind="done", message=TIMER),
        "no dead letter": without(topic="dlq.curl"),
    },
    "done and dead": {"": [*SOUND, Event(300, AUDITORS[0], "stored", "dlq.curl", HALF, 0, 1)]},
    "leased when done": {"": [*SOUND, worked(HALF, 2, 500)]},
    "leased twice": {
        "within the lease": [*SOUND, worked(TIMER, 2, 159)],
        "as the same delivery": [*SOUND, worked(TIMER, 1, 500)],
    },
    "delivered too often": {"": [*SOUND, worked(POISON, plan.MAX_DELIVERIES + 1, 500)]},
    "not the last value": {
        "older": [*SOUND, scanned(4, hot=OLD)],
        "missing": [*SOUND, scanned(4)],
        "deleted": [*SOUND, scanned(4, hot=NEW, passing=PASSING)],
        "aborted": [*SOUND, scanned(4, hot=ABORTED)],
    },
    "expired early": {"": changed({"at_ms": plan.RETENTION_MS - 2000}, kind="trimmed")},
    "wrong": {"": [*SOUND, Event(1, "curl", "wrong", detail="500")]},
}


@pytest.mark.parametrize(("kind", "case"), [(k, case) for k in SPOILED for case in SPOILED[k]])
def test_what_spoils_it_is_caught(kind, case):
    assert kind in kinds(SPOILED[kind][case])


def test_a_garbled_value_is_caught():
    value = encode(TIMER)
    assert decode(value) == TIMER
    for garbled in (value[:-1], value + value, value[:-3] + b"9" + value[-2:]):
        with pytest.raises(ValueError, match="garbled"):
            decode(garbled)
