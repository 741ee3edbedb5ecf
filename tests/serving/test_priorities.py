"""A low tenant uses each listener of a real broker, whose loop and disk a high one keeps busy."""

import asyncio
import os
import random
import re
import threading
import time
from pathlib import Path

import pytest

from siltmq._broker.messages.service import Messages
from siltmq._records.batch import NewRecord
from siltmq._serving.outbox import Outbox
from tests.rocketmq.security.premises import Premises, key_of
from tests.support import access, data_requests
from tests.support.batches import build_batch
from tests.support.observation import eventually
from tests.support.remoting import send_fields
from tests.support.rest import Api, basic
from tests.support.sasl import logged_in

VALUES = [random.Random(number).randbytes(30_000).hex().encode() for number in range(24)]


async def hog(core):
    topic = core.topics.require("@shop:orders")
    while True:
        await core.sender.send(topic, 0, [NewRecord(core.clock(), None, b"order")])
        for _ in range(3):
            time.sleep(0.0005)  # noqa: ASYNC251
            await asyncio.sleep(0)


async def start_hog(core):
    await access.make_tenant(core, "shop", priority="high")
    await access.make_tenant(core, "etl", priority="low")
    await access.make_user(core, "etl", "etl")
    await access.make_key(core, "etl")
    await core.topics.create("@shop:orders", 1, None, {})
    scheduler = core.priorities.scheduler
    return asyncio.create_task(scheduler.run(scheduler.share_of("shop"), hog(core)))


async def stop_hog(core, task):
    assert task.cancel()
    await asyncio.wait([task])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Premises(tmp_path_factory.mktemp("busy"), access.LOCKED) as site:
        task = site.run(start_hog)
        yield site
        site.run(stop_hog, task)


def by_kafka(site, topic):
    with logged_in(site.broker.bootstrap_servers, "etl") as client:
        for value in VALUES:
            client.send(data_requests.produce_request(build_batch([value]), topic))
        assert [data_requests.outcomes(client.receive()) for _ in VALUES] == [
            [offset] for offset in range(len(VALUES))
        ]


def by_remoting(site, topic):
    with site.classic(key_of("etl")) as client:
        client.ok(106)
        sends = [client.start(310, send_fields(topic), value) for value in VALUES]
        assert {client.response(each).code for each in sends} == {0}


def by_grpc(site, topic):
    with site.grpc(key_of("etl")) as stubs:
        for value in VALUES:
            stubs.send(topic, value)


def by_http(site, topic):
    api = Api(site.broker, basic("etl", access.password_of("etl")))
    for value in VALUES:
        api.post(f"topics/{topic}/messages", value=value.decode())


@pytest.mark.parametrize("write", [by_kafka, by_remoting, by_grpc, by_http])
def test_its_work_is_done_in_its_own_steps_and_nothing_is_lost_or_reordered(
    site, write, monkeypatch
):
    scheduler, topic = site.core.priorities.scheduler, site.create_topic(write.__name__, "etl")
    low, high = scheduler.share_of("etl"), scheduler.share_of("shop")
    seen = {}

    def watch(owner, name):
        method = getattr(owner, name)

        def watched(*arguments):
            seen.setdefault(name, set()).add(scheduler.running)
            return method(*arguments)

        monkeypatch.setattr(owner, name, watched)

    watch(Messages, "_store"), watch(Outbox, "_write_step")
    spent_before_s = low.spent_s
    write(site, topic)
    with logged_in(site.broker.bootstrap_servers, "etl") as client:
        assert data_requests.stored_values(client, topic) == VALUES
    assert seen == {"_store": {low, high}, "_write_step": {low}}
    assert low.spent_s > spent_before_s


def test_the_threads_that_sync_get_a_short_slice(site):
    def slice_ns(thread):
        path = Path(f"/proc/self/task/{thread.native_id}/sched")
        found = re.search(r"se\.slice\s*:\s*(\d+)", path.read_text() if path.exists() else "")
        return found and int(found[1])

    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if not slice_ns(threading.current_thread()) or release < (6, 12):
        pytest.skip("this system has no slices for single threads")
    threads = site.core.shards.environment.disk._threads.syncs._threads
    eventually(lambda: {slice_ns(each) for each in threads} == {100_000})
    assert slice_ns(threading.current_thread()) > 100_000
