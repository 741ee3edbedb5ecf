import io
import json
import tarfile
from dataclasses import replace

import pytest

from siltmq._errors import DamageError, StartupError
from siltmq._kernels.crc import crc32c
from siltmq._storage.backup import layout
from siltmq._storage.backup.soundness import FramesCheck
from siltmq._storage.files.manifest import Manifest
from tests.support import backups
from tests.support.simulation import simulate


@pytest.fixture(scope="module")
def content():
    async def story():
        return await backups.take(await backups.settled_broker())

    return simulate(story())


def refusal_of(content, kind=DamageError):
    with pytest.raises(kind) as raised:
        backups.reader_of(content).verify()
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_tar_lists_private_plain_files_between_the_description_and_the_checksum(content):
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        first, *others, last = archive.getmembers()
        description, total = (json.load(archive.extractfile(each)) for each in (first, last))
    assert (first.name, last.name) == ("backup.json", "checksum.json")
    assert (description["backup_format"], description["disk_format"]) == (1, 1)
    assert total == {"size_bytes": last.offset, "crc32c": f"{crc32c(content[: last.offset]):08x}"}
    assert all(each.isfile() and each.mode == 0o600 for each in others)
    kinds = {each.name.rpartition("/")[2].rpartition(".")[2] for each in others}
    assert kinds == {"manifest", "snapshot", "log", "silt"}


def test_a_flipped_bit_anywhere_is_found(content):
    backups.reader_of(content).verify()
    for at in (*range(len("backup.json"), len(content), 41), len(content) - 1):
        flipped = content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]
        refusal_of(flipped, (DamageError, StartupError))


def test_an_archive_that_is_cut_anywhere_or_goes_on_is_refused(content):
    for size in (*range(256, len(content), 256), len(content) - 1):
        assert refusal_of(content[:size]) == f"the backup is cut short: it ends at byte {size:,}"
    assert refusal_of(content + b"\0") == "the backup is damaged: something follows its end"


@pytest.mark.parametrize("other", [b"", b"text", b"\x1f\x8b" + bytes(2000)])
def test_another_kind_of_file_is_not_called_damaged(other):
    assert refusal_of(other, StartupError) == "the backup is not a siltmq backup"


@pytest.mark.parametrize("field", ["backup_format", "disk_format"])
def test_a_newer_format_asks_for_an_upgrade(content, field):
    def newer(name, data):
        is_description = name == layout.DESCRIPTION_NAME
        return name, json.dumps(json.loads(data) | {field: 2}).encode() if is_description else data

    assert "upgrade siltmq" in refusal_of(backups.repacked(content, newer), StartupError)


@pytest.mark.parametrize("name", ["../0000000000.log", "/etc/0000000000.log", "shards/0/../x"])
def test_a_member_under_another_name_is_refused_though_all_checksums_hold(content, name):
    assert backups.repacked(content, lambda *member: member) == content
    renamed = backups.repacked(content, lambda n, data: (name if n.endswith(".log") else n, data))
    assert "shards/0/0000000000.log is not at byte" in refusal_of(renamed)


@pytest.mark.parametrize("field", ["strays", "unfinished", "settled", "segments"])
def test_a_manifest_that_points_outside_its_shard_is_refused(content, field):
    def edit(name, data):
        if name != "shards/2/manifest":
            return name, data
        manifest = Manifest.decode(data, name)
        warm = {n: r._replace(tier="warm", name="/warm/x") for n, r in manifest.settled.items()}
        value = warm if field == "settled" else ("/warm/x",)
        return name, simulate(replace(manifest, **{field: value}).encode())

    assert "shards/2/manifest can't be read" in refusal_of(backups.repacked(content, edit))


@pytest.mark.parametrize("suffix", [".log", ".silt", ".snapshot"])
def test_damage_from_before_the_archive_was_made_is_named(content, suffix):
    def spoil(name, data):
        return name, data[:-1] + bytes([data[-1] ^ 1]) if name.endswith(suffix) and data else data

    assert f"{suffix} has a" in refusal_of(backups.repacked(content, spoil))


@pytest.mark.parametrize("step", [1, 47, 48, 100])
def test_frames_are_verified_however_they_are_split(content, step):
    shard = next(backups.reader_of(content).shards())
    data = b"".join(next(shard.files).chunks)
    check = FramesCheck(shard.manifest.tag, 0)
    for at in range(0, len(data), step):
        check.add(data[at : at + step])
    check.finish()
    check.add(b"x")
    with pytest.raises(ValueError, match=f"ends inside the frame at byte {len(data)}"):
        check.finish()
