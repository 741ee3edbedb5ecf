"""Kafka Streams with exactly_once_v2: applications/Shop.java, against sums worked out here."""

import itertools
import random
import re
import shutil
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager

import pytest

from tests.ecosystem import outages
from tests.ecosystem.application import Application
from tests.ecosystem.traffic import Traffic
from tests.support.process import BrokerProcess
from tests.support.real_cluster import RealCluster

pytestmark = pytest.mark.timeout(900)  # a busy machine stretches every restart

PAYMENT_TERM_MS, WINDOW_MS = 5000, 10_000
ORDERS, PAYMENTS = INPUTS = "shop-orders", "shop-payments"
SALES, TAKINGS, TOTALS = OUTPUTS = "shop-sales", "shop-takings", "shop-totals"
STORES = 4  # one for each side of the join, and for each aggregate
SESSION_MS, TRANSACTION_MS = 3000, 5000
# Changelogs settle and are compacted while the test runs.
BROKER_SETTINGS = {
    "group.min.session.timeout.ms": SESSION_MS,
    "log.segment.bytes": "256k",
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.min.cleanable.ratio": 0.01,
}
NODE_SETTINGS = {"broker.session.timeout.ms": 2000, "replica.lag.time.max.ms": 2000}
STREAMS_SETTINGS = {
    "session.timeout.ms": SESSION_MS,
    "heartbeat.interval.ms": 200,
    "transaction.timeout.ms": TRANSACTION_MS,
    "linger.ms": 10,  # with Streams' 100, a transaction is open only just before its commit
    "reconnect.backoff.max.ms": 200,
    "repartition.purge.interval.ms": 1000,
    "acceptable.recovery.lag": 10**9,  # so that a new instance gets tasks at once
}


def purchases():
    """An order has up to two payments, sent up to 1,000 orders later. Some miss the term."""
    chance, start_ms = random.Random(1), int(time.time() - 3600) * 1000
    payments = defaultdict(list)
    for number in itertools.count():
        order, time_ms = f"order-{number}", start_ms + 50 * number
        yield ORDERS, order, f"customer-{chance.randrange(20)}", time_ms
        for delay_ms in chance.sample(range(0, 6001, 250), chance.randint(0, 2)):
            payment = PAYMENTS, order, str(chance.randint(1, 999)), time_ms + delay_ms
            payments[number + chance.choice([0, 10, 100, 1000])].append(payment)
        yield from payments.pop(number, ())


def expected_sales(inputs):
    """(order, customer, amount, time)"""
    by_order = defaultdict(list)
    for topic, order, value, time_ms in inputs:
        by_order[topic, order].append((value, time_ms))
    return [
        (order, customer, int(amount), paid_ms)
        for topic, order, customer, ordered_ms in inputs
        if topic == ORDERS
        for amount, paid_ms in by_order[PAYMENTS, order]
        if paid_ms - ordered_ms <= PAYMENT_TERM_MS
    ]


def check_results(sales, outputs):
    def records(topic):
        every = itertools.chain(*outputs.values())
        return [(key, value) for name, key, value, _ in every if name == topic]

    joined = Counter((order, f"{customer} {amount}") for order, customer, amount, _ in sales)
    assert Counter(records(SALES)) == joined, "the join is wrong"
    by_window, by_customer = defaultdict(list), defaultdict(list)
    for _, customer, amount, time_ms in sales:
        by_window[f"{customer} {time_ms - time_ms % WINDOW_MS}"].append(amount)
        by_customer[customer].append(amount)
    check_tallies(by_window, records(TAKINGS))
    check_tallies(by_customer, records(TOTALS))


def check_tallies(amounts, updates):
    """Each update of a key counts one more sale, and adds the amount of one that is its own."""
    tallies = defaultdict(lambda: [(0, 0)])
    for key, tally in updates:
        tallies[key].append(tuple(map(int, tally.split())))
    assert tallies.keys() == amounts.keys()
    for key, history in tallies.items():
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(history)]
        assert sorted(steps) == [(1, amount) for amount in sorted(amounts[key])], key


class Shop:
    def __init__(self, address, directory):
        self.traffic = Traffic(address, "shop", INPUTS, purchases(), OUTPUTS)
        self.instances = self.traffic.applications
        self._address, self._directory = address, directory

    def new_instance(self, settings):
        index = len(self.instances)
        own = {"bootstrap.servers": self._address, "state.dir": self._state(index)}
        settings = STREAMS_SETTINGS | own | settings
        directory = self._directory / f"instance-{index}"
        self.instances.append(Application(directory, "Shop.java", ["shop"], settings))
        return self.instances[-1]

    def kill_instance(self, index, *, wipes):
        instance = self.instances[index]
        self._freeze_in_transaction(index)
        instance.kill()
        if wipes:
            shutil.rmtree(self._state(index))
        before = len(instance.log)
        instance.start()
        if wipes:
            self.traffic.wait_for(lambda: len(_restored_stores(instance.log[before:])) == STORES)
        self.traffic.wait_for_progress()

    def make_zombie(self, index):
        """It wakes in its transaction, after the other instance has taken its tasks."""
        self._freeze_in_transaction(index)
        self.traffic.wait_for_progress()
        self.instances[index].thaw()
        self.traffic.wait_for_progress()

    def _freeze_in_transaction(self, index):
        metadata = (self._state(index) / "shop" / "kafka-streams-process-metadata").read_text()
        process_id = re.search(r'"processId":"(.+?)"', metadata)[1]
        self.traffic.freeze_in_transaction(self.instances[index], f"shop-{process_id}")

    def _state(self, index):
        return self._directory / f"state-{index}"


def _restored_stores(log):
    return set(re.findall(r"^restored [1-9]\d* from (\S+)-changelog", log, re.MULTILINE))


@contextmanager
def checked_shop(address, directory, instances=1, settings=None):
    shop = Shop(address, directory)
    with shop.traffic as traffic, ExitStack() as running:
        for _ in range(instances):
            running.enter_context(shop.new_instance(settings or {}))
        traffic.wait_for_progress()
        yield shop
        sales = expected_sales(traffic.finish())
        traffic.wait_until_seen(len(OUTPUTS) * len(sales))
        check_results(sales, traffic.seen)
        traffic.wait_for(lambda: not traffic.open_transactions())
        assert traffic.read_again() == traffic.seen


@pytest.fixture
def broker(tmp_path):
    with BrokerProcess(tmp_path / "broker", BROKER_SETTINGS) as process:
        yield process
    assert "Traceback" not in process.log


def test_results_are_exact_though_the_broker_and_the_application_are_killed(broker, tmp_path):
    with checked_shop(broker.bootstrap_servers, tmp_path) as shop:
        broker.restart(signal.SIGKILL)
        shop.traffic.wait_for_progress()
        shop.kill_instance(0, wipes=True)


@pytest.mark.long
def test_two_instances_stay_exact_through_rounds_of_kills_on_one_node(broker, tmp_path):
    with checked_shop(broker.bootstrap_servers, tmp_path, 2) as shop:
        for index in (0, 1):
            for wipes in (False, True):
                broker.restart(signal.SIGKILL)
                shop.traffic.wait_for_progress()
                shop.kill_instance(index, wipes=wipes)
            shop.make_zombie(index)
            broker.kill()
            time.sleep(TRANSACTION_MS / 1000)  # so that whatever is open times out
            broker.start()
            shop.traffic.wait_for_progress()
        broker.kill()
        for instance in shop.instances:
            instance.kill()
            instance.start()
        broker.start()
        shop.traffic.wait_for_progress()


@pytest.mark.long
def test_two_instances_with_standbys_stay_exact_through_rounds_of_outages_on_a_cluster(tmp_path):
    with (
        RealCluster(tmp_path / "cluster", 3, BROKER_SETTINGS | NODE_SETTINGS) as cluster,
        checked_shop(cluster.bootstrap_servers, tmp_path, 2, {"num.standby.replicas": 1}) as shop,
    ):
        for index, topic in enumerate([SALES, ORDERS]):
            for outage in (outages.kill_node, outages.freeze_node):
                outage(cluster, shop.traffic, outages.other_leader(cluster, topic))
                outage(cluster, shop.traffic, outages.coordinator(cluster))
            shop.make_zombie(index)
            outages.wipe_node(cluster, shop.traffic, outages.coordinator(cluster))
            shop.kill_instance(index, wipes=True)
            outages.kill_all_nodes(cluster, shop.traffic)
