"""The records of the catalog and of the coordinator, and those kept beside messages."""

import random

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.journal import restore
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing import records as traces
from siltmq._broker.tracing.events import Detail, Step
from siltmq._broker.transactions.book import Book
from siltmq._broker.work import runs
from siltmq._config import Settings
from siltmq._errors import MISFITS, DamageError
from siltmq._records.batch import Batch, build_batch, split_batches
from siltmq._storage.log.frames import FrameHeader, sound_frames
from siltmq._storage.options import Environment
from siltmq._storage.policy import new_policies
from siltmq._storage.tiers.places import Tiers
from tests.fuzz.inputs import CUT, RAW, SEALED, cut_sections, exact, sealing
from tests.fuzz.specimen import named, specimen
from tests.fuzz.target import target
from tests.support.simulation import SimulatedDisk, simulate, virtual_clock

_SETTINGS = Settings.from_mapping({})
_REMOVED = b"-"
_NEXT_OFFSET = bytes(8)


def _pairs(data):
    parts = data.split(CUT)
    return list(zip(parts[::2], parts[1::2], strict=False))


def _attachment(data):
    """Sealed, its parts are keys and values in turn."""
    seals, data = sealing(data)
    if not seals:
        return exact(data)
    records = [(key, None if value == _REMOVED else value) for key, value in _pairs(data)]
    return exact(_NEXT_OFFSET + build_batch(records, 0))


def _seeds_of(shard):
    def cut(batch):
        pairs = ((r.key, _REMOVED if r.value is None else r.value) for r in batch.records())
        return SEALED + CUT.join(part for pair in pairs for part in pair)

    def seeds():
        files = specimen().history
        for content in named(files, f"{shard}/*.snapshot").values():
            yield RAW + (attachment := cut_sections(content).split(CUT)[-1])
            yield from map(cut, split_batches(attachment[len(_NEXT_OFFSET) :]))
        for content in map(memoryview, named(files, f"{shard}/*.log").values()):
            for frame in sound_frames(content, *FrameHeader.read(content)[:2]):
                yield from (cut(batch) for *_, batch in frame.batches())

    return seeds


def _dump(state):
    batches = list(state.dump())
    return _NEXT_OFFSET + b"".join(batches), [Batch(memoryview(each)) for each in batches]


@target(_seeds_of("catalog"))
def catalog_records(data):
    """What is loaded can go into a snapshot, and come out again."""
    catalog, again = (Catalog(_SETTINGS, new_policies()) for _ in range(2))
    try:
        restore(catalog, _attachment(data))
    except DamageError:
        return False
    catalog.finish_loading()
    restore(again, _dump(catalog)[0])
    assert list(again.topics) == list(catalog.topics)
    return True


@target(_seeds_of("coordinator"))
def group_records(data):
    """Offsets, groups of each kind, and transactions."""

    async def load():
        topics, rng = Topics(_SETTINGS, Catalog(_SETTINGS, new_policies())), random.Random(0)
        environment = Environment(_SETTINGS, SimulatedDisk(), virtual_clock, rng, Tiers())
        groups = GroupCoordinator(_SETTINGS, topics, {}, environment, rng)
        try:
            restore(groups.store, _attachment(data))
            await groups.load_groups()
            await Book(groups).load()
            restore(groups.store, _dump(groups.store)[0])
        except DamageError:
            return False
        finally:
            groups.close()
        return True

    return simulate(load())


def _note_seeds():
    head, run = runs.Head("g", 1, 7, 9), runs.Run(3, 5, runs.RunState.LEASED, text="holder")
    yield CUT.join(
        [runs.head_key("g", 1), runs.head_value(head), runs.run_key(7, 3), runs.run_value(run)]
    )


@target(_note_seeds)
def work_notes(data):
    try:
        found = runs.decode(notes := dict(_pairs(data)))
    except MISFITS:
        return False
    for head, stored in found:
        assert notes[runs.head_key(head.group, head.queue)] == runs.head_value(head)
        for run in stored:
            assert notes[runs.run_key(head.generation, run.start)] == runs.run_value(run)
    return bool(found)


def _trace_seeds():
    async def encoded():
        events = [(1, 0, 2, 9, Detail(step, "g", shift=-1)) for step in list(Step)[:2]]
        return [value async for _, value in traces.encode(events, traces.Round(1, 2, 3))]

    return simulate(encoded())


@target(_trace_seeds)
def trace_events(data):
    try:
        return bool(traces.decode(data))
    except MISFITS:
        return False
