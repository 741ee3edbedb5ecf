"""Transactions: the coordinator that decides them, and the partitions' part in that."""

from siltmq.broker.transactions.coordinator import TransactionCoordinator
from siltmq.broker.transactions.gate import Claim, Gate
from siltmq.broker.transactions.transaction import Producer, State, Transaction

__all__ = ["Claim", "Gate", "Producer", "State", "Transaction", "TransactionCoordinator"]
