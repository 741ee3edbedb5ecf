"""Tellers consume transfers and produce a ledger, in transactions, on three real nodes."""

import itertools
import random
import re
import time
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest

from tests.ecosystem import outages
from tests.ecosystem.application import Application
from tests.ecosystem.traffic import Traffic
from tests.support.real_cluster import RealCluster

pytestmark = [
    pytest.mark.timeout(900),  # a busy machine stretches every restart
    pytest.mark.parametrize("program", ["teller.py", "Teller.java"], ids=["confluent", "java"]),
]

ACCOUNTS = [f"account-{number}" for number in range(20)]
SESSION_MS = 3000
NODE_SETTINGS = {
    "broker.session.timeout.ms": 2000,
    "replica.lag.time.max.ms": 2000,
    "log.segment.bytes": "256k",
    "group.min.session.timeout.ms": SESSION_MS,
    "group.consumer.session.timeout.ms": SESSION_MS,
    "group.consumer.min.session.timeout.ms": SESSION_MS,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.heartbeat.interval.ms": 200,
}
PROTOCOLS = {
    "classic": {"session.timeout.ms": SESSION_MS, "heartbeat.interval.ms": 200},
    "consumer": {"group.protocol": "consumer"},
}
# What a teller may meet that has lost its partitions, or whose transaction has timed out.
SETBACKS = {
    *("ILLEGAL_GENERATION", "UNKNOWN_MEMBER_ID", "_FENCED", "_TIMED_OUT", "_STATE", "HUNG"),
    "INVALID_TXN_STATE",  # librdkafka aborts a transaction that an outage kept from beginning
    *("CommitFailedException", "ProducerFencedException", "InvalidProducerEpochException"),
}


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with RealCluster(tmp_path_factory.mktemp("cluster"), 3, NODE_SETTINGS) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    with shared_cluster.borrowed():
        yield shared_cluster


class Bank:
    def __init__(self, address):
        self.name = f"bank-{uuid.uuid4().hex[:8]}"
        self.transfers, self.ledger = f"{self.name}-transfers", f"{self.name}-ledger"
        self.traffic = Traffic(address, self.name, [self.transfers], self._orders(), [self.ledger])
        self.tellers = self.traffic.applications

    def teller_id(self, index):
        return f"{self.name}-teller-{index}"

    def kill_teller(self, index):
        self.traffic.freeze_in_transaction(self.tellers[index], self.teller_id(index))
        self.tellers[index].kill()
        self.tellers[index].start()
        self.traffic.wait_for_progress()

    def make_zombie(self, index):
        """It wakes in its transaction, after the other teller has booked the same transfers."""
        self.traffic.freeze_in_transaction(self.tellers[index], self.teller_id(index))
        self.traffic.wait_for_progress()
        self.tellers[index].thaw()
        self.traffic.wait_for_progress()

    def _orders(self):
        chance = random.Random(1)
        for number in itertools.count():
            payer, payee = chance.sample(ACCOUNTS, 2)
            transfer = f"{number} {payer} {payee} {chance.randint(1, 999)}"
            yield self.transfers, payer, transfer, int(time.time() * 1000)


def audit(transfers, ledger):
    entries = [
        (account, *map(int, entry.split()))
        for _, account, entry, _ in itertools.chain(*ledger.values())
    ]
    due = []
    for _, _, transfer, _ in transfers:
        number, payer, payee, amount = transfer.split()
        due += [(payer, int(number), -int(amount)), (payee, int(number), int(amount))]
    assert not Counter(due) - Counter(entries), "entries are missing"
    assert not Counter(entries) - Counter(due), "entries are repeated"
    assert sum(amount for *_, amount in entries) == 0


@contextmanager
def audited_bank(cluster, directory, program, protocol="classic"):
    bank = Bank(cluster.bootstrap_servers)
    settings = PROTOCOLS[protocol] | {
        "bootstrap.servers": cluster.bootstrap_servers,
        "transaction.timeout.ms": 5000,
        "fetch.wait.max.ms" if program.endswith(".py") else "fetch.max.wait.ms": 50,
        "reconnect.backoff.max.ms": 200,
        "retry.backoff.max.ms": 200,
    }
    with bank.traffic as traffic, ExitStack() as tellers:
        for index in range(2):
            arguments = [bank.name, bank.teller_id(index)]
            teller = Application(directory / f"teller-{index}", program, arguments, settings)
            bank.tellers.append(tellers.enter_context(teller))
        traffic.wait_for_progress()
        yield bank
        transfers = traffic.finish()
        traffic.wait_until_seen(2 * len(transfers))
        audit(transfers, traffic.seen)
        traffic.wait_for(lambda: not traffic.open_transactions())
        assert traffic.read_again() == traffic.seen
        with pytest.raises(AssertionError, match="entries are repeated"):
            audit(transfers, traffic.read_again("read_uncommitted"))
        for teller in bank.tellers:
            assert set(re.findall(r"^setback (\w+)", teller.log, re.MULTILINE)) <= SETBACKS


def test_each_transfer_is_booked_once_though_leaders_and_a_teller_are_killed(
    cluster, tmp_path, program
):
    with audited_bank(cluster, tmp_path, program) as bank:
        outages.kill_node(cluster, bank.traffic, outages.other_leader(cluster, bank.ledger))
        outages.kill_node(cluster, bank.traffic, outages.coordinator(cluster))
        bank.kill_teller(0)


@pytest.mark.long
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_transfer_is_booked_once_through_rounds_of_every_outage(
    cluster, tmp_path, program, protocol
):
    with audited_bank(cluster, tmp_path, program, protocol) as bank:
        for index, topic in enumerate([bank.ledger, bank.transfers]):
            for outage in (outages.kill_node, outages.freeze_node, outages.stop_node):
                outage(cluster, bank.traffic, outages.other_leader(cluster, topic))
                outage(cluster, bank.traffic, outages.coordinator(cluster))
            bank.make_zombie(index)
            outages.wipe_node(cluster, bank.traffic, outages.coordinator(cluster))
            bank.kill_teller(index)
            outages.kill_all_nodes(cluster, bank.traffic)
