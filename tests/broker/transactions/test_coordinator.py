import asyncio
from dataclasses import replace

import pytest

from siltmq._broker.groups.store import RecordKind
from siltmq._broker.transactions import Producer as Identity
from siltmq._broker.transactions.transaction import LAST_EPOCH
from tests.broker.transactions.stories import Story
from tests.support.simulation import simulated
from tests.support.transactions import OK, Producer, fetch, read, started

both_protocols = pytest.mark.parametrize("bumps", [False, True])


@both_protocols
@simulated
async def test_a_transaction_shows_in_all_of_its_partitions_or_in_none(bumps):
    story = await Story.begin()
    producer = await started(story, bumps=bumps)
    for number in range(4):
        await producer.send("a", [b"a%d" % number])
        await producer.send("b", [b"b%d" % number], 1)
        assert len(await read(story, "a")) == len(await read(story, "b", 1)) == number // 2
        assert await producer.end(commits=bool(number % 2)) == OK
    assert await read(story, "a") == [b"a1", b"a3"]
    assert await read(story, "b", 1) == [b"b1", b"b3"]
    assert await read(story, "a", committed=False) == [b"a0", b"a1", b"a2", b"a3"]
    assert story.broker.statistics().open_transactions == 0
    assert producer.epoch == (4 if bumps else 0)


@both_protocols
@simulated
async def test_a_new_producer_aborts_the_old_ones_transaction_and_fences_it(bumps):
    story = await Story.begin()
    zombie = await started(story, bumps=bumps)
    await zombie.send("a", [b"old"])
    heir = await started(story, bumps=bumps)
    assert (heir.id, heir.epoch) == (zombie.id, zombie.epoch + 2)
    await heir.send("a", [b"new"])
    assert await zombie.produce("a", [b"late"]) == "invalid_producer_epoch"
    assert await zombie.produce("b", [b"late"]) == "invalid_producer_epoch"
    assert await zombie.stage("g", "a", 1) == "invalid_producer_epoch"
    for refusal in (zombie.add("b"), zombie.add_group("g"), zombie.end(True), zombie.init()):
        assert await refusal == "producer_fenced"
    assert await zombie.end(False) == "producer_fenced"
    await heir.commit()
    assert await read(story, "a") == [b"new"]


@simulated
async def test_older_versions_are_told_of_fencing_by_the_code_that_they_know():
    story = await Story.begin()
    zombie = await started(story, bumps=False)
    await started(story)
    for old in (
        zombie.add("a", 0, 1),
        zombie.add_group("g", 1),
        zombie.end(True, 1),
        zombie.init(3),
    ):
        assert await old == "invalid_producer_epoch"


@simulated
async def test_a_zombie_cannot_pass_for_a_retry_of_its_heirs_commit():
    story = await Story.begin()
    zombie = await started(story)
    heir = await started(story, bumps=False)
    await heir.send("a", [b"new"])
    await heir.commit()
    assert await zombie.end(True) == "producer_fenced"


@both_protocols
@pytest.mark.parametrize("commits", [False, True])
@simulated
async def test_an_end_can_be_repeated_and_not_reversed(bumps, commits):
    story = await Story.begin()
    producer = await started(story, bumps=bumps)
    await producer.send("a", [b"value"])
    unanswered = producer.twin()
    assert await producer.end(commits) == OK
    await story.restart()
    refusal = "producer_fenced" if bumps and not commits else "invalid_txn_state"
    assert await unanswered.end(not commits) == refusal
    assert await unanswered.end(commits) == OK
    assert (unanswered.id, unanswered.epoch) == (producer.id, producer.epoch)
    assert await producer.send("a", [b"next"]) == 2, "there is one marker"


@pytest.mark.parametrize("commits", [False, True])
@simulated
async def test_a_late_end_does_not_end_the_next_transaction(commits):
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"first"])
    late = producer.twin()
    await producer.end(commits)
    await producer.send("a", [b"second"])
    assert await late.end(commits) == "producer_fenced"
    assert (await producer.describe()).transaction_state == "Ongoing"


@simulated
async def test_with_nothing_begun_only_a_producer_that_bumps_can_abort():
    story = await Story.begin()
    old, new = await started(story, "old", bumps=False), await started(story, "new")
    assert await old.end(True) == await old.end(False) == await new.end(True) == "invalid_txn_state"
    late = new.twin()
    await new.abort()
    assert new.epoch == 1
    assert await late.produce("a", [b"late"]) == "invalid_producer_epoch"


@simulated
async def test_a_producer_can_ask_for_its_next_epoch_twice():
    story = await Story.begin()
    producer = await started(story, bumps=False)
    await producer.send("a", [b"value"])
    unanswered = producer.twin()
    assert await producer.init() == await unanswered.init() == OK
    assert producer.epoch == unanswered.epoch == 1
    assert await read(story, "a") == []


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"name": ""}, "invalid_request"),
        ({"name": "n" * 1025}, "invalid_request"),
        ({"timeout_ms": 0}, "invalid_transaction_timeout"),
        ({"timeout_ms": 900_001}, "invalid_transaction_timeout"),
        ({"name": "second"}, "policy_violation"),
    ],
)
@simulated
async def test_a_bad_id_or_timeout_is_refused(options, error):
    story = await Story.begin({"max.transactional.ids": 1})
    await started(story)
    assert await Producer(story, **options).init() == error


@simulated
async def test_an_unknown_id_or_anothers_producer_is_refused():
    story = await Story.begin()
    producer, other = await started(story), await started(story, "other")
    producer.name, other.name = "unknown", "payments"
    for each in (producer, other):
        for refusal in (each.add("a"), each.produce("a", [b"v"]), each.end(False)):
            assert await refusal == "invalid_producer_id_mapping"


@both_protocols
@simulated
async def test_a_transaction_past_its_timeout_is_aborted_even_across_a_restart(bumps):
    story = await Story.begin()
    producer = await started(story, bumps=bumps, timeout_ms=20_000)
    await producer.send("a", [b"slow"])
    await story.restart()
    await asyncio.sleep(18)
    await producer.send("a", [b"slower"])
    await asyncio.sleep(4)
    assert (await producer.describe()).transaction_state == "CompleteAbort"
    assert await producer.produce("a", [b"late"]) == "invalid_producer_epoch"
    assert await producer.end(True) == "producer_fenced"
    assert await producer.init() == OK
    await producer.send("a", [b"quick"])
    await producer.commit()
    assert await read(story, "a") == [b"quick"]


@simulated
async def test_only_an_idle_id_expires_and_it_stays_gone():
    story = await Story.begin(
        {
            "transactional.id.expiration.ms": 10_000,
            "transaction.remove.expired.transaction.cleanup.interval.ms": 1000,
            "producer.id.expiration.ms": 1000,
        }
    )
    idle, busy = await started(story, "idle"), await started(story, "busy")
    await busy.send("a", [b"value"])
    await asyncio.sleep(12)
    await story.restart()
    assert (await idle.describe()).error_code.name == "transactional_id_not_found"
    assert await idle.produce("a", [b"late"]) == "invalid_producer_id_mapping"
    assert await idle.init() == OK
    assert idle.id > busy.id
    assert await read(story, "a") == []
    await busy.commit()
    assert await read(story, "a") == [b"value"]


async def near_the_limits(story, producer):
    book = story.broker.transactions._book
    async with book.hold(producer.name, confirms=False):
        last = Identity(producer.id, LAST_EPOCH)
        await book.save(
            producer.name, replace(book.get(producer.name), producer=last, serial=2**31 - 2)
        )
    producer.epoch = LAST_EPOCH


@both_protocols
@simulated
async def test_epochs_and_serials_run_out_without_harm(bumps):
    story = await Story.begin()
    producer = await started(story, bumps=bumps)
    await near_the_limits(story, producer)
    first = producer.twin()
    for value in (b"1", b"2", b"3"):
        await producer.send("a", [value])
        unanswered = producer.twin()
        await producer.commit()
        await unanswered.commit()
        assert (unanswered.id, unanswered.epoch) == (producer.id, producer.epoch)
    assert await producer.init() == OK
    assert producer.id != first.id
    assert await first.produce("a", [b"late"]) == "invalid_producer_id_mapping"
    assert await read(story, "a") == [b"1", b"2", b"3"]


@simulated
async def test_a_topic_that_is_deleted_meanwhile_gets_no_marker_and_holds_nothing_up():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"lost"])
    await producer.send("b", [b"kept"])
    await producer.send_offset("g", "a", 1)
    shard = story.broker.shards.get(story.broker.topics.require("a").shard_id(0))
    await story.broker.topics.delete("a")
    await story.broker.topics.create("a", 1, None, {})
    await producer.commit()
    assert (await producer.describe()).transaction_state == "CompleteCommit"
    assert (len(shard.ledger), shard.ledger.transactions.count()) == (0, (0, 0))
    assert await read(story, "b") == [b"kept"]
    assert story.broker.groups.offsets.fetch("g") == {}


@simulated
async def test_a_commit_waits_for_a_failed_shard_and_is_finished_after_a_restart():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"a"])
    await producer.send("b", [b"b"])
    story.disk.fail("write", path_part=f"shard-{story.broker.topics.require('b').shard_id(0)}/")
    await producer.commit()
    assert (await producer.describe()).transaction_state == "PrepareCommit"
    assert story.broker.statistics().open_transactions == 1
    assert await producer.add("a") == await producer.init() == "concurrent_transactions"
    assert await producer.produce("a", [b"next"]) == "not_enough_replicas"
    await story.restart()
    await producer.send("a", [b"next"])
    assert (await read(story, "a"), await read(story, "b")) == ([b"a"], [b"b"])


@pytest.mark.parametrize("pause_s", [0, 1])
@pytest.mark.parametrize("ending", ["stop", "power cut"])
@simulated
async def test_a_completion_is_saved_late_and_never_over_the_next_transaction(ending, pause_s):
    story = await Story.begin()
    producer = await started(story)
    journal = story.broker.groups.journal
    before = journal.next_offset
    for value in (b"1", b"2"):
        await producer.send("a", [value])
        await producer.commit()
    await producer.send("a", [b"3"])
    await asyncio.sleep(1)
    assert journal.next_offset - before == 2 + 2 + 1
    await story.restart(ending)
    assert (await producer.describe()).transaction_state == "Ongoing"

    await producer.commit()
    await asyncio.sleep(pause_s)
    await story.restart(ending)
    stored = story.broker.groups.store.stored(RecordKind.TRANSACTION)["payments"]
    assert (b"CompleteCommit" in stored) == (ending == "stop" or pause_s > 0)
    await producer.send("a", [b"4"])
    await producer.commit()
    assert await read(story, "a") == [b"1", b"2", b"3", b"4"]
    assert (await fetch(story, "a")).high_watermark == 4 + 4
