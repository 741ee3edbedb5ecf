import pytest

from tests.soak import plan
from tests.soak.events import Event, Scan
from tests.soak.progress import COUNTERS, PULSES, cycles, idle_cycles, pulses, stalls

END_MS = 1_800_000
BUSY = [Event(ms, *each) for each in PULSES.items() for ms in range(0, END_MS, 100_000)]

COUNTED = dict.fromkeys(COUNTERS.values(), 1)
CYCLING = [
    *(Event(0, "", "trimmed", topic, None, n, 5) for topic, n in plan.queues_of(plan.TOPICS)),
    *(
        Event(0, plan.auditor_of(node_id), "scanned", topic, None, n, 9, Scan(5, {}))
        for node_id in plan.NODES
        for topic, n in plan.queues_of([plan.TABLE])
    ),
    *(
        Event(0, "", kind, topic, detail=1)
        for topic in plan.TOPICS
        for kind in ("held", "checked", "withdrawn", *["stored"] * len(plan.NODES))
    ),
]


def stalled(events):
    return [each.detail.partition(":")[0] for each in stalls(pulses(events, 0, END_MS))]


def test_clients_that_get_on_throughout_pass():
    assert not stalled(BUSY)


@pytest.mark.parametrize(
    "silence_ms", [range(700_000), range(500_000, 1_200_000), range(10**6, END_MS)]
)
def test_a_client_that_stalls_at_any_time_is_caught(silence_ms):
    events = [each for each in BUSY if each.client != "teller" or each.at_ms not in silence_ms]
    assert stalled(events) == ["teller"]


def test_a_client_that_never_succeeds_is_caught_in_a_short_run_too():
    assert len(stalls(pulses([Event(5, "teller", "setback")], 0, 10))) == len(PULSES)


def test_a_run_in_which_all_cycles_passes():
    assert not idle_cycles(cycles(CYCLING, COUNTED))


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_that_stays_at_zero_is_caught(name):
    [anomaly] = idle_cycles(cycles(CYCLING, COUNTED | {COUNTERS[name]: 0}))
    assert anomaly.detail == name


@pytest.mark.parametrize(
    ("kind", "topic", "name"),
    [
        ("trimmed", "capped", "expired"),
        ("scanned", plan.TABLE, "compacted"),
        ("held", "grpc", "timers"),
        ("checked", "classic", "checked"),
        ("withdrawn", "http", "rolled back"),
        ("withdrawn", "ledger", "aborted"),
        ("stored", "dlq.share", "dead letters"),
    ],
)
def test_what_never_happens_in_one_topic_is_caught(kind, topic, name):
    events = [each for each in CYCLING if (each.kind, each.topic) != (kind, topic)]
    [anomaly] = idle_cycles(cycles(events, COUNTED))
    assert name in anomaly.detail
