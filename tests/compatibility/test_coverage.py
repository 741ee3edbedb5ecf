"""The samples of the present format hold everything that it can store."""

import asyncio

import pytest

from siltmq._broker.groups.store import RecordKind
from siltmq._storage.disk.local import LocalDisk
from siltmq._storage.files.envelope import FORMAT_VERSION
from siltmq._storage.holding.buckets import Shelf
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.tools.dump import dump_file
from tests.compatibility.sample_site import unpack

OFFSET_KIND = 1
CATALOG_KEYS = "topic deleted shard group next access/tenant access/user access/acl access/quota"


@pytest.fixture(scope="module", params=["node", "cluster"])
def sample(request, tmp_path_factory):
    name = f"format-{FORMAT_VERSION}-{request.param}"
    return unpack(name, tmp_path_factory.mktemp(name))[0].directory


def items_in(sample, pattern, kind):
    async def dump():
        disk = LocalDisk()
        try:
            files = sample.glob(pattern)
            return [item for file in files async for item in dump_file(disk, file, records=True)]
        finally:
            disk.close()

    return [item for item in asyncio.run(dump()) if item["item"] == kind]


def test_it_has_every_kind_of_frame(sample):
    found = {item["kind"] for item in items_in(sample, "disk-*/*/*.log", "frame")}
    assert found == {kind.name.lower() for kind in FrameKind}


def test_it_has_held_messages_on_every_shelf(sample):
    found = {item["shelf"] for item in items_in(sample, "disk-*/*/*.log", "bucket")}
    assert found == {shelf.name.lower() for shelf in Shelf}


def test_it_has_settled_files_on_every_tier_and_every_other_kind_of_file(sample):
    found = {item["tier"] for item in items_in(sample, "disk-*/*/manifest", "file")}
    assert found == {"hot", "warm", "cold"}
    for name in "*.snapshot", "index/*.run", "index/shares/*.run", "index/keys/*.run":
        assert any(sample.glob(f"disk-*/*/{name}")), name


def test_it_has_every_kind_of_record_of_the_coordinator(sample):
    found = {item["key"][0] for item in items_in(sample, "disk-1/coordinator/*.log", "record")}
    assert found == {OFFSET_KIND, *RecordKind}


@pytest.mark.parametrize("prefix", CATALOG_KEYS.split())
def test_it_has_every_kind_of_record_of_the_catalog(sample, prefix):
    keys = [item["key"] for item in items_in(sample, "disk-1/catalog/*.log", "record")]
    assert any(key.startswith(f"{prefix}/".encode()) for key in keys)
