"""Files that users bring: captures of traffic, and backups."""

import io
import json
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from crc32c import crc32c

from siltmq._errors import DamageError, StartupError
from siltmq._storage.backup import layout
from siltmq._traffic.capture import layout as capture_layout
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.capture.writer import CaptureWriter
from siltmq._traffic.errors import TrafficError
from tests.fuzz import inputs
from tests.fuzz.inputs import CUT, RAW, SEALED, choose, choosing, sealing
from tests.fuzz.specimen import specimen
from tests.fuzz.target import target
from tests.support.backups import reader_of, unpacked
from tests.support.simulation import EPOCH_MS, simulate

_LARGEST_BYTES = 1 << 20


def _capture_seeds():
    for is_shape in False, True:
        where = {"cluster_id": "c", "brokers": ["b:1"], "topics": {"t": 2}, "recorded_at_ms": 9}
        with tempfile.TemporaryFile() as file:
            writer = CaptureWriter(file, capture_layout.Source(is_shape=is_shape, **where))
            for partition in 0, 1:
                writer.add(capture_layout.Message(1, 2, 0, partition, b"key", None, [("é", b"1")]))
                writer.add(capture_layout.Message(3, 4, 0, partition, None, b"value", []))
                writer.flush()
            writer.finish(["a warning"])
            file.seek(0)
            content = file.read()
        yield RAW + content
        frames, at = [], capture_layout.PREAMBLE.size
        while at < len(content):
            kind, size, _ = capture_layout.FRAME.unpack_from(content, at)
            at += capture_layout.FRAME_HEAD_BYTES + size
            frames.append(bytes([kind]) + content[at - size : at])
        yield SEALED + CUT.join(frames)


def _sealed_capture(data):
    """Each part is a frame's kind and payload."""
    content = capture_layout.PREAMBLE.pack(capture_layout.MAGIC, capture_layout.VERSION)
    for part in filter(None, data.split(CUT)):
        content += capture_layout.frame_head(part[0], part[1:], len(content)) + part[1:]
    return content


@target(_capture_seeds)
def traffic_capture(data):
    seals, data = sealing(data)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(_sealed_capture(data) if seals else data)
        try:
            capture = Capture(Path(file.name))
            # A shape may rightly stand for huge messages, and then says so beforehand.
            messages = list(capture) if capture.largest_bytes <= _LARGEST_BYTES else []
        except (DamageError, TrafficError):
            return False
    partitions = list(capture.source.topics.values())
    for message in messages:
        assert message.size_bytes <= capture.largest_bytes
        assert 0 <= message.partition < partitions[message.topic]
    return bool(messages)


def _members():
    """All but the checksum."""
    with tarfile.open(fileobj=io.BytesIO(specimen().backup)) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive.getmembers()[:-1]}


def _backup_seeds():
    members = _members()
    for name in {Path(name).suffix: name for name in reversed(members)}.values():
        yield SEALED + choosing(list(members), name) + members[name]
    yield SEALED + choosing(list(members), "shards/2/manifest") + members["shards/2/manifest"]
    yield RAW + specimen().backup


def _sealed_backup(data):
    """With another content for one member."""
    members = _members()
    name, content = choose(list(members), data)
    if name.endswith(("manifest", ".snapshot")):
        content = inputs.sealed_envelope(content)
    members[name], time_ms = content, EPOCH_MS
    with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
        time_ms = int(json.loads(members[layout.DESCRIPTION_NAME])["created_ms"]) % (1 << 47)
    body = b"".join(layout.whole_member(*each, time_ms) for each in members.items())
    return body + layout.ending(crc32c(body), len(body), time_ms)


@target(_backup_seeds)
def backup_archive(data):
    """It is verified, and then restored."""
    seals, data = sealing(data)
    content = _sealed_backup(data) if seals else data
    try:
        reader_of(content).verify()
        simulate(unpacked(content))
    except (DamageError, StartupError):
        return False
    return True
