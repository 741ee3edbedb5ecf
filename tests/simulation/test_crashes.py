"""The whole broker, on a disk that loses power, against the model of what it promised."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulation.life import live
from tests.simulation.model import PARTITIONS, Model
from tests.support.simulated_disk import SimulatedDisk

EXAMPLES = int(os.environ.get("SIMULATION_EXAMPLES", "150"))

ROUND = [
    ("produce", "orders", 0, 3),
    ("produce", "brief", 0, 12),
    ("produce", "clicks", 1, 2),
    ("pause", 1),
    ("produce", "orders", 0, 20),
    ("consume", "orders", 0),
    ("produce", "brief", 0, 25),
    ("checkpoint",),
    ("commit", "orders", 0),
    ("commit", "clicks", 1),
    ("wait_for_answers",),
]
EVERY_KIND_OF_STEP = [
    *ROUND,
    ("take_producer_id",),
    ("produce", "payments", 1, 1),
    ("commit", "payments", 1),
    *ROUND,
    ("delete_topic", "payments"),
    ("produce", "payments", 1, 2),
    *ROUND,
    ("trim", "orders", 0, 70),
    ("enforce_retention",),
    ("delete_group",),
    *ROUND,
]
RETRY_AND_GO_ON = [("produce", "orders", 0, 1), ("take_producer_id",)]


def all_steps(seed):
    disk = SimulatedDisk(seed)
    live(disk, Model(), EVERY_KIND_OF_STEP, "stop")
    return disk.history


def test_the_script_reaches_rolls_merges_snapshots_and_retention():
    removed = {path.suffix for operation, path in all_steps(0) if operation == "remove"}
    assert removed >= {".log", ".run", ".snapshot"}


@pytest.mark.parametrize(
    ("seed", "ending"), [(1, "stop"), pytest.param(2, "kill", marks=pytest.mark.long)]
)
@pytest.mark.timeout(600)
def test_every_promise_survives_a_crash_at_any_disk_step(seed, ending):
    wrecks = []
    live(SimulatedDisk(seed), Model(), EVERY_KIND_OF_STEP, ending, wrecks=wrecks)
    assert len(wrecks) > 200
    for disk, model in wrecks:
        live(*live(disk, model, RETRY_AND_GO_ON, "power cut"), [], "stop")


def test_the_model_catches_a_log_that_is_not_synced(monkeypatch):
    real_sync = SimulatedDisk.sync

    def sync_all_but_the_log(disk, path, node):
        holds_messages = path.match("shard-*/*.log")
        return real_sync(disk, path, disk._root if holds_messages else node)

    def cut_power_after_acknowledgements():
        for seed in range(10):
            actions = [("produce", "orders", 0, 1), ("wait_for_answers",)]
            live(*live(SimulatedDisk(seed), Model(), actions, "power cut"), [], "stop")

    cut_power_after_acknowledgements()
    monkeypatch.setattr(SimulatedDisk, "sync", sync_all_but_the_log)
    with pytest.raises(AssertionError, match=r"messages are lost|is damaged"):
        cut_power_after_acknowledgements()


topics = st.sampled_from(["brief", "clicks", "orders", "payments"])
partitions = st.integers(0, PARTITIONS - 1)
produce = st.tuples(st.just("produce"), topics, partitions, st.integers(1, 30))
actions = st.one_of(
    st.lists(produce, min_size=1, max_size=6),
    st.one_of(
        st.tuples(st.just("pause"), st.sampled_from([0, 1, 5, 600])),
        st.tuples(st.sampled_from(["consume", "commit"]), topics, partitions),
        st.tuples(st.just("trim"), topics, partitions, st.sampled_from([30, 100])),
        st.tuples(st.just("delete_topic"), topics),
        st.tuples(st.sampled_from(["checkpoint", "enforce_retention", "wait_for_answers"])),
        st.tuples(st.sampled_from(["delete_group", "take_producer_id"])),
    ).map(lambda action: [action]),
)
lives = st.tuples(
    st.lists(actions, min_size=4, max_size=25).map(lambda parts: [a for p in parts for a in p]),
    st.sampled_from(["kill", "power cut", "stop"]),
    st.none() | st.integers(0, 150),
    st.booleans(),
)


@settings(max_examples=EXAMPLES)
@given(st.integers(0, 2**32), st.lists(lives, min_size=2, max_size=5))
def test_every_promise_survives_any_series_of_crashes(seed, lives):
    disk, model = SimulatedDisk(seed), Model()
    for actions, ending, at_step, lose_index in lives:
        disk, model = live(disk, model, actions, ending, at_step)
        for path in disk.files() if lose_index else ():
            if "index" in path.parts and disk.rng.random() < 0.7:
                disk.tamper(path, None)
    live(disk, model, [], "stop")
