"""A shard's files: each kind by itself, and then under a running broker."""

import asyncio
from contextlib import suppress
from functools import cache

from siltmq._errors import MISFITS, DamageError, RefusedError, StartupError
from siltmq._storage.files.manifest import Manifest
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.index.run import LOWEST, Run
from siltmq._storage.log.frames import (
    FrameHeader,
    FrameKind,
    UnsoundFrameError,
    sound_frames,
    with_header_room,
)
from siltmq._storage.log.frames import stamp as stamp_frame
from siltmq._storage.log.recovery import examine
from siltmq._storage.state.objects import payload_of
from siltmq._storage.state.shard_state import ShardState, Snapshot
from siltmq._storage.tools.dump import dump_file
from tests.fuzz import inputs
from tests.fuzz.inputs import RAW, SEALED, choose, choosing, exact, sealing
from tests.fuzz.specimen import SETTINGS, SHARD, TOPICS, disk_with, named, specimen
from tests.fuzz.target import target
from tests.support import direct, lookups
from tests.support.simulation import open_broker, simulate

_TAG = 7
_UNREADABLE = DamageError, StartupError
"""The second is for a newer format."""


def _cut(path, content):
    cutters = {".log": inputs.cut_frames, ".snapshot": inputs.cut_sections}
    return cutters.get(path.suffix, bytes)(content)


def _sealed(path, data, tag=_TAG):
    match path.suffix:
        case ".log":
            return inputs.sealed_frames(data, tag, int(path.stem) << 32)
        case ".snapshot":
            return inputs.sealed_sections(data)
        case ".run" | ".silt":
            return inputs.sealed_runs(data, 1 + (path.suffix == ".silt"))
        case ".json":
            return data
    return inputs.sealed_envelope(data)


def _seeds_like(pattern):
    def seeds():
        files = named(specimen().files, pattern)
        yield from (SEALED + _cut(*each) for each in files.items())
        yield RAW + min(files.values(), key=len)

    return seeds


def _file(name, data):
    seals, data = sealing(data)
    return SHARD / name, _sealed(SHARD / name, data) if seals else data


async def _dumps_whole(disk, path):
    try:
        return all([each["item"] != "damage" async for each in dump_file(disk, path, records=True)])
    except _UNREADABLE:
        return False


async def _survives_a_snapshot(state):
    """What was read can be written and read again, and its tables still work."""
    content = b"".join([bytes(each) async for each in Snapshot(state).content([])])
    path = SHARD / "again"
    again = await ShardState.from_snapshot(disk_with({path: content}), path)
    assert sorted(again.queues()) == sorted(state.queues())
    again.ledger.producers.expire(2**62, 99)
    again.ledger.drop([(0, 8)])
    assert all(each.queue >= 8 for each in again.queues())


@cache
def _lone_manifest():
    return simulate(Manifest(_TAG, (0,)).encode())


def _segment_seeds():
    for path, content in named(specimen().history, "shard-2/*.log").items():
        frames = _cut(path, content).split(inputs.CUT)
        yield from (
            SEALED + inputs.CUT.join(frames[at : at + 6]) for at in range(0, len(frames), 6)
        )
    for kind, payload in [
        (FrameKind.OBJECTS, payload_of("announce", ["s3://b/o"], (1 << 31, *range(8)))),
        (FrameKind.EXPIRE_PRODUCERS, bytes(8)),
    ]:
        frame = with_header_room(payload)
        stamp_frame(frame, FrameHeader(_TAG, 0, 0, 0, len(frame), 0, 0, kind))
        yield from (SEALED + frame, RAW + frame)


@target(_segment_seeds)
def segment(data):
    """As recovery reads it, as a follower or a restore does, and as `siltmq dump` does."""
    path, content = _file("0000000000.log", data)
    with suppress(UnsoundFrameError, StartupError):
        for frame in sound_frames(exact(content), _TAG, 0):
            with suppress(*MISFITS):
                ShardState().replay(frame._replace(payload=exact(frame.payload)))

    async def recover():
        disk = disk_with({path: content, SHARD / "manifest": _lone_manifest()})
        await _dumps_whole(disk, path)
        try:
            recovery = await examine(await ShardFiles.load(disk, SHARD))
        except _UNREADABLE:
            return False
        await _survives_a_snapshot(recovery.state)
        return bool(recovery.replayed_frames) and not recovery.damage

    _lone_manifest()
    return simulate(recover())


@target(_seeds_like("*.snapshot"))
def snapshot(data):
    path, content = _file("0000000000000001.snapshot", data)

    async def load():
        await _dumps_whole(disk := disk_with({path: content}), path)
        try:
            state = await ShardState.from_snapshot(disk, path)
        except _UNREADABLE:
            return False
        await _survives_a_snapshot(state)
        return True

    return simulate(load())


@target(_seeds_like("manifest"))
def manifest(data):
    path, content = _file("manifest", data)
    try:
        read = Manifest.decode(exact(content), path)
    except _UNREADABLE:
        return False

    async def use():
        await _dumps_whole(disk := disk_with({path: content}), path)
        with suppress(DamageError):
            await examine(await ShardFiles.load(disk, SHARD))
        return await read.encode()

    assert Manifest.decode(simulate(use()), path) == read
    return True


@target(_seeds_like("*.run"))
def index_run(data):
    """Of spans, shares or keys."""
    path, content = _file("a.run", data)

    async def search():
        await _dumps_whole(disk := disk_with({path: content}), path)
        try:
            run = await Run.open(str(path), lambda: disk.open(path), len(content))
            for queue in range(3):
                [_ async for _ in run.scan(queue, 0, LOWEST)]
            entries = b"".join([bytes(each) async for each in run.chunks(2)])
        except _UNREADABLE:
            return False
        assert len(entries) == run.count * run.width
        return True

    return simulate(search())


@target(_seeds_like("*.silt"))
def settled_file(data):
    path, content = _file("0000000000.silt", data)
    return simulate(_dumps_whole(disk_with({path: content}), path))


def _live_paths():
    """The queue index is left out. It never comes from elsewhere, so its entries are believed."""
    patterns = "shard-2/*", "shard-2/index/keys/*", "siltmq.json"
    return [path for each in patterns for path in named(specimen().files, each)]


def _directory_seeds():
    paths = _live_paths()
    for path in {(path.parent, path.suffix): path for path in paths}.values():
        yield choosing(paths, path) + _cut(path, specimen().files[path])


@target(_directory_seeds)
def data_directory(data):
    """One file is replaced. The broker starts, is read from, and does its background work."""
    files, (path, data) = specimen().files, choose(_live_paths(), data)
    tag = Manifest.decode(files[SHARD / "manifest"], "").tag

    async def serve():
        try:
            broker = await open_broker(
                disk_with(files | {path: _sealed(path, data, tag)}), SETTINGS
            )
        except StartupError:
            return False
        for topic in TOPICS:
            await _read_some(broker, topic)
        await asyncio.sleep(1.5)
        is_sound = not broker.problems()
        await broker.close()
        return is_sound

    return simulate(serve(), now_s=5)


async def _read_some(broker, topic):
    for partition in range(2):
        with suppress(RefusedError):
            start, _ = direct.bounds(broker, topic, partition)
            await direct.fetch_bytes(broker, topic, start, partition)
    for key in b"k1", None:
        with suppress(RefusedError, DamageError):
            await lookups.found(broker, topic, key)
