"""Files that pass their checksums and are wrong all the same, as a backup may bring them."""

import json
import struct

import pytest

from siltmq._errors import DamageError, ErrorCode, StartupError
from siltmq._storage.files.manifest import Manifest
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.holding.buckets import Bucket, Changes
from siltmq._storage.index.run import Run
from siltmq._storage.log.frames import DROP_ROW, FrameKind
from siltmq._storage.log.recovery import examine
from siltmq._storage.policy import FIRST_BUCKET_QUEUE
from siltmq._storage.state.shard_state import ShardState
from siltmq._storage.tools.dump import dump_file
from tests.fuzz import inputs
from tests.fuzz.specimen import SETTINGS, SHARD, disk_with, named, specimen
from tests.kernels.small_shard import entries_of, spans_in
from tests.support import direct, lookups
from tests.support.simulation import open_broker, simulated

LOG, MANIFEST = SHARD / "0000000000.log", SHARD / "manifest"
ENVELOPE_HEAD_BYTES = 12


@pytest.fixture
def files():
    return specimen().files


def one(files, pattern):
    return max(named(files, pattern).items(), key=lambda each: len(each[1]))


async def dumped(path, content):
    return [item async for item in dump_file(disk_with({path: content}), path, records=True)]


def segment_with(kind, payload):
    return inputs.sealed_frames(bytes(44) + bytes([kind, 0, 0, 0]) + payload, 7, 0)


def move(queue=FIRST_BUCKET_QUEUE, front=0, marks=()):
    changes = Changes([Bucket(queue, (0, 0, 0), front=front, end=9, live=1)], marks, {}).encode()
    return FrameKind.MOVE, changes + len(changes).to_bytes(4, "little")


@pytest.mark.parametrize(
    ("kind", "payload"),
    [
        (FrameKind.DROP, DROP_ROW.pack(1, 2**64 - 1)),
        (FrameKind.DROP, b"short"),
        (FrameKind.EXPIRE_PRODUCERS, b""),
        (FrameKind.OBJECTS, b'["no step", ["s3://b/o"], null]'),
        (FrameKind.NOTES, b"short"),
        (FrameKind.MOVE, b""),
        move(queue=5),
        move(queue=2**32 - 1),
        move(marks=[(FIRST_BUCKET_QUEUE, 0, 2**62)]),
        move(front=-(2**62), marks=[(FIRST_BUCKET_QUEUE, 0, 1)]),
    ],
    ids=range(10),
)
@simulated
async def test_a_frame_is_damage_at_once_whatever_work_or_memory_it_asks_for(kind, payload):
    segment = segment_with(kind, payload)
    disk = disk_with({LOG: segment, MANIFEST: await Manifest(7, (0,)).encode()})
    with pytest.raises(DamageError, match=r"0\.log at byte 0 can't be read"):
        await examine(await ShardFiles.load(disk, SHARD))


@simulated
async def test_a_dump_calls_a_frame_that_it_cannot_read_damage():
    with pytest.raises(DamageError, match="log can't be read"):
        await dumped(LOG, segment_with(FrameKind.TRIM, b"short"))


@pytest.mark.parametrize(
    "change",
    [
        {"tag": 2**32},
        {"segments": []},
        {"segments": [1, 0]},
        {"snapshot": "0"},
        {"next_settled": 0},
        {"settled": [[2**31, -1, *range(7)]]},
        {"settled": [[2**31, *range(8), "tepid"]]},
        {"settled": [[2**31, *range(7), None]]},
        {"strays": [1]},
        {"unknown": 1},
    ],
    ids=str,
)
def test_a_manifests_fields_must_be_of_their_kinds_and_in_their_ranges(files, change):
    head, text = files[MANIFEST][:ENVELOPE_HEAD_BYTES], files[MANIFEST][ENVELOPE_HEAD_BYTES:-4]
    content = head + json.dumps(json.loads(text) | change).encode() + bytes(4)
    with pytest.raises(DamageError, match="manifest can't be read"):
        Manifest.decode(inputs.sealed_envelope(content), MANIFEST)


@pytest.mark.parametrize("section", range(1, 8))
@simulated
async def test_a_snapshot_with_a_stray_byte_in_any_section_is_damage(files, section):
    path, content = one(files, "shard-2/*.snapshot")
    parts = inputs.cut_sections(content).split(inputs.CUT)
    parts[section] += b"x"
    disk = disk_with({path: inputs.sealed_sections(inputs.CUT.join(parts))})
    with pytest.raises(DamageError, match="snapshot can't be read"):
        await ShardState.from_snapshot(disk, path)


@pytest.mark.parametrize(("width", "count"), [(0, 1), (20, 1), (56, 0), (56, 200), (2**31, 1)])
@simulated
async def test_a_runs_trailer_must_describe_it(files, width, count):
    path, content = one(files, "*.run")
    content, trailer = bytearray(content), -8 - int.from_bytes(content[-8:], "little")
    struct.pack_into("<I", content, trailer + ENVELOPE_HEAD_BYTES + 4, width)
    struct.pack_into("<Q", content, trailer + ENVELOPE_HEAD_BYTES + 32, count)
    content[trailer:-8] = inputs.sealed_envelope(content[trailer:-8])
    disk = disk_with({path: content})
    with pytest.raises(DamageError, match="its trailer doesn't describe it"):
        await Run.open(str(path), lambda: disk.open(path), len(content))


@pytest.mark.parametrize(
    "change", [{"size": 2**32 - 1}, {"position": 5 << 32}, {"base_offset": 99}]
)
@simulated
async def test_a_settled_files_span_that_points_elsewhere_is_damage(files, change):
    changed = {}
    for path, content in named(files, "shard-2/*.silt").items():
        file = disk_with({path: content}).open(path)
        spans = await Run.open("", lambda file=file: file, len(content))
        entries = spans_in(await spans.read_blocks(0, 1))
        wrong = entries_of(each._replace(**change) for each in entries)
        content = content[: spans.offset] + wrong + content[spans.offset + len(wrong) :]
        changed[path] = inputs.sealed_runs(content)
    broker = await open_broker(disk_with(files | changed), SETTINGS)
    assert await direct.fetch_bytes(broker, "t", 0) == (ErrorCode.CORRUPT_MESSAGE, b"")
    assert any(".silt at byte" in problem for problem in broker.problems())


@pytest.mark.parametrize("change", [lambda head: head[:20], lambda head: head + b"x"])
@simulated
async def test_a_key_index_with_senseless_progress_is_rebuilt(files, change):
    path, content = one(files, "shard-2/index/keys/progress")
    changed = {path: inputs.sealed_envelope(change(content[:-4]) + bytes(4))}
    broker = await open_broker(disk_with(files | changed), SETTINGS)
    whole = await open_broker(disk_with(files), SETTINGS)
    assert await lookups.found(broker, "t", b"k1") == await lookups.found(whole, "t", b"k1") != []


@pytest.mark.parametrize("change", [{"cluster_id": 5}, {"disks": [["a", "b"]]}, {"disk_id": []}])
@simulated
async def test_an_identity_with_a_field_of_another_kind_stops_the_start(files, change):
    path, content = one(files, "siltmq.json")
    disk = disk_with(files | {path: json.dumps(json.loads(content) | change).encode()})
    with pytest.raises(StartupError, match=r"siltmq\.json is damaged"):
        await open_broker(disk, SETTINGS)
