"""Transactions on a node whose disks fail, return, or lose something."""

import asyncio
import errno
import os
from pathlib import Path

import pytest

from tests.broker.transactions.stories import Story
from tests.support import direct
from tests.support.simulation import simulated
from tests.support.transactions import OK, Producer, delivered, fetch, position, read, started

TWO_DISKS = {"log.dirs": "/one,/two"}
COORDINATOR_LOG = Path("/data/coordinator/0000000000.log")


def log_of(story, topic):
    return direct.shard_of(story.broker, topic).files.directory / "0000000000.log"


def flip(disk, path, at):
    content = bytearray(disk.files()[path])
    content[at] ^= 0xFF
    disk.tamper(path, content)


async def commit_as_the_disk_fails(story, producer):
    """The decision reaches the disk, and the broker is told that it didn't."""

    def refuse(operation, path):
        if path.is_relative_to("/one") and (operation, path) != ("write", log):
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    log = Path("/one/coordinator", COORDINATOR_LOG.name)
    await asyncio.sleep(2)
    story.disk.before_step = refuse
    assert await producer.end(True) == "not_coordinator"
    await asyncio.sleep(3)
    story.disk.tamper(log, story.disk.files()[log])
    story.disk.before_step = lambda *_: None


@simulated
async def test_a_commit_that_was_in_doubt_is_finished_when_the_coordinators_disk_returns():
    story = await Story.begin(TWO_DISKS)
    producer = await started(story, timeout_ms=10_000)
    await producer.send("a", [b"paid"], 1)
    await producer.send_offset("g", "a", 7)
    await commit_as_the_disk_fails(story, producer)
    await asyncio.sleep(20)
    assert (await read(story, "a", 1), await position(story, "g", "a")) == ([b"paid"], 7)
    assert await producer.end(True) == OK


@simulated
async def test_nothing_is_answered_while_transactions_are_read_again(monkeypatch):
    story = await Story.begin(TWO_DISKS)
    producer, other = await started(story), await started(story, "other")
    await producer.send("a", [b"paid"], 1)
    await other.send_offset("h", "a", 7)
    transactions, answers = story.broker.transactions, []
    load = transactions.load

    async def ask_and_load():
        answers.extend([await position(story, "h", "a"), await other.twin().init()])
        answers.append((await other.describe()).error_code.name)
        await load()

    monkeypatch.setattr(transactions, "load", ask_and_load)
    await commit_as_the_disk_fails(story, producer)
    await asyncio.sleep(3)
    assert answers == ["not_coordinator"] * 3
    await other.commit()
    assert await position(story, "h", "a") == 7


@simulated
async def test_a_damaged_journal_sends_no_marker_from_the_part_that_could_be_read():
    story = await Story.begin({"producer.id.expiration.ms": 1000})
    producer = await started(story)
    await producer.send("a", [b"first"])
    await producer.commit()
    await asyncio.sleep(5)
    await producer.send("a", [b"undecided"])
    await asyncio.sleep(2)
    story.disk = story.disk.after_kill()
    flip(story.disk, COORDINATOR_LOG, story.disk.files()[COORDINATOR_LOG].index(b"CompleteCommit"))
    await story.restart()
    await asyncio.sleep(2)
    assert await producer.end(False) == "coordinator_not_available"
    assert await read(story, "a") == [b"first"]


@simulated
async def test_staged_offsets_past_a_lost_tail_are_pulled_back():
    story = await Story.begin()
    producer = await started(story)
    await direct.produce(story.broker, "b", [b"kept"])
    await asyncio.sleep(1)
    log = log_of(story, "b")
    synced = story.disk.files()[log]
    await direct.produce(story.broker, "b", [b"lost"])
    await producer.send_offset("g", "b", 2)
    await producer.send_offset("g", "a", 5)
    story.disk = story.disk.after_kill()
    story.disk.tamper(log, synced)
    await story.restart()
    assert await direct.produce(story.broker, "b", [b"unread"]) == 1
    await story.restart("stop")
    await producer.commit()
    assert (await position(story, "g", "b"), await position(story, "g", "a")) == (1, 5)


@pytest.mark.parametrize("bumps", [False, True])
@simulated
async def test_a_lost_abort_does_not_leave_its_records_to_the_next_commit(bumps):
    story = await Story.begin()
    producer = await started(story, bumps=bumps)
    await producer.send("a", [b"aborted"])
    await producer.abort()
    await producer.send("a", [b"committed"])
    await producer.commit()
    await asyncio.sleep(2)
    log = log_of(story, "a")
    marker_header = (await fetch(story, "a", 1, limit=1)).records[:61]
    story.disk = story.disk.after_kill()
    flip(story.disk, log, story.disk.files()[log].index(marker_header) - 8)
    await story.restart()
    assert direct.shard_of(story.broker, "a").lost_frames
    assert delivered(await fetch(story, "a"))[0] == []
    assert (await fetch(story, "a", 1)).error_code.name == "corrupt_message"
    assert await read(story, "a", offset=2) == [b"committed"]


@simulated
async def test_a_commit_whose_request_is_cancelled_is_not_overwritten_by_the_next_request():
    """A stopping broker cancels requests while timeouts and other nodes still reach it."""
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"paid"])
    await producer.send_offset("g", "a", 1)
    is_written = asyncio.Event()
    story.disk.before_step = lambda *_: is_written.set()
    commit = asyncio.create_task(producer.end(True))
    await is_written.wait()
    commit.cancel()
    assert await Producer(story).init() == "concurrent_transactions"
    await story.restart()
    await started(story)
    assert (await read(story, "a"), await position(story, "g", "a")) == ([b"paid"], 1)
