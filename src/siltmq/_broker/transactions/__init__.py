"""Transactions: the coordinator that decides them, and the partitions' part in that."""

from siltmq._broker.transactions.coordinator import TransactionCoordinator
from siltmq._broker.transactions.gate import Claim, Gate
from siltmq._broker.transactions.transaction import Producer, State, Transaction

__all__ = ["Claim", "Gate", "Producer", "State", "Transaction", "TransactionCoordinator"]
