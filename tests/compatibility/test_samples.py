"""Data that a release has stored opens whole. Every later release must pass this unchanged."""

import asyncio
import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.compatibility import story
from tests.compatibility.inspection import HALVES, as_known, inspect
from tests.compatibility.sample_site import SAMPLES, Site, unpack
from tests.support import sasl, transactions
from tests.support.data_requests import stored_values, write
from tests.support.group_requests import committed
from tests.support.observation import eventually
from tests.support.process import SILTMQ
from tests.support.remoting import RemotingClient
from tests.support.rest import Api, bearer
from tests.support.wire import WireClient

NAMES = sorted(path.name.removesuffix(".tar.xz") for path in SAMPLES.iterdir())


def run(site, *arguments):
    return subprocess.check_output([*SILTMQ, *arguments], cwd=site.directory, text=True)


def assert_whole(site, known):
    seen = as_known(inspect(site.broker), known["seen"])
    for subject, expected in known["seen"].items():
        assert seen[subject] == expected, subject


@contextmanager
def connected(site):
    with WireClient(site.broker.bootstrap_servers) as client:
        yield client, Api(site.broker)


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_opens_whole_and_its_clients_go_on(name, tmp_path):
    site, known = unpack(name, tmp_path)
    with site:
        assert_whole(site, known)
        assert site.broker.stop() == 0
        site.broker.start()
        assert_whole(site, known)
        for half in HALVES:
            assert_logins_work(site, half, known[half])
            assert_unfinished_work_goes_on(site, half, known[half])
        site.let_pass(days=50)
        for half in HALVES:
            assert_timers_fire(site, half)
        assert site.broker.stop() == 0
    for directory in site.data_dirs:
        run(site, "check", directory)


def assert_logins_work(site, half, known):
    address, user = site.broker.bootstrap_servers, f"{half}-ann"
    for mechanism in sasl.MECHANISMS:
        with sasl.logged_in(address, user, story.PASSWORD, mechanism) as client:
            assert stored_values(client) == [half.encode()]
    assert Api(site.broker, bearer(known["token"])).get("me")["user"] == user
    with RemotingClient(site.broker.rocketmq_address, key=known["key"]) as rocket:
        assert rocket.ok(105, {"topic": "orders"}).json()["queueDatas"][0]["readQueueNums"] == 1


def assert_unfinished_work_goes_on(site, half, known):
    with connected(site) as (client, api):
        assert write(client, story.idempotent_batch(*known["idempotent"]), f"{half}-payments") == 0

        producer = transactions.Producer(story.OverTheWire(client), half)
        producer.id, producer.epoch = known["transactional"]
        asyncio.run(producer.commit())
        assert committed(client, f"{half}-staged") == {("orders", 0): 7}

        reply = api.post(f"groups/{half}-workers/acknowledge", receipts=[known["receipt"]])
        assert reply["results"] == [{"outcome": "done"}]

        api.post(f"topics/{half}-held/half/{known['in_doubt']}/commit")
        assert api.ask("POST", f"topics/{half}-held/half/{known['rolled_back']}/commit")[0] == 409
    with RemotingClient(site.broker.rocketmq_address) as rocket:
        assert story.lock(rocket, half, "rival") == []
        assert story.lock(rocket, half, "holder") == [0]


def assert_timers_fire(site, half):
    held = {b"after 10s", b"after 30m", b"after 30d", b"committed", b"in-doubt"}
    with connected(site) as (client, api):
        eventually(lambda: not api.get(f"topics/{half}-held/delayed")["messages"])
        found = api.get(f"topics/{half}-held/messages")["messages"]
        values = [each["value"].encode() for each in found]
        assert sorted(values) == sorted(held)
        eventually(lambda: not api.get(f"topics/{half}-payments/delayed")["messages"])
        late = [each for each in stored_values(client, f"{half}-payments") if b"late" in each]
        assert late == [b"late, committed", b"late, open"]
        leased = api.post(f"groups/{half}-workers/receive", topic=f"{half}-jobs", max_messages=9)
        assert [(each["value"], each["deliveries"]) for each in leased["messages"]] == [
            ("retried", 2)
        ]


@pytest.mark.parametrize("name", NAMES)
def test_a_samples_backup_is_restored_whole(name, tmp_path):
    sample, known = unpack(name, tmp_path)
    site = Site(tmp_path / "restored")
    site.directory.mkdir()
    site.set_time(sample.now_ms)
    (site.directory / "secrets.key").symlink_to(sample.directory / "secrets.key")
    run(
        sample,
        "backup",
        "restore",
        "backup.tar",
        *(f"--data-dir={each}" for each in site.data_dirs),
    )
    with site:
        assert_whole(site, known)


@pytest.mark.parametrize("name", NAMES)
def test_a_samples_traffic_capture_is_read_whole(name, tmp_path):
    site, known = unpack(name, tmp_path)
    shown = json.loads(run(site, "traffic", "show", "orders.cap", "--json"))
    assert as_known(shown, known["capture"]) == known["capture"]
