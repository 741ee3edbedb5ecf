"""Producer ids and transactions."""

from siltmq._kafka.apis.transactions import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    describe_producers,
    describe_transactions,
    end_txn,
    init_producer_id,
    list_transactions,
    txn_offset_commit,
    write_txn_markers,
)

APIS = (
    init_producer_id.API,
    add_offsets_to_txn.API,
    add_partitions_to_txn.API,
    end_txn.API,
    txn_offset_commit.API,
    write_txn_markers.API,
    describe_producers.API,
    describe_transactions.API,
    list_transactions.API,
)
