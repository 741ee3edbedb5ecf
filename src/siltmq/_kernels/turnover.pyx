"""Sums up, for each policy, what some shards hold and how much has ever come into them."""

cimport cython
from libc.stdint cimport uint64_t

from .ledger cimport Ledger, Queue
from .memory cimport Key, Table, row_at
from .policies cimport Policies, Range


cdef struct Sum:
    Key rule
    uint64_t queues
    uint64_t size
    uint64_t kept
    uint64_t appended


@cython.final
cdef class Turnover:
    cdef Policies policies
    cdef Table sums

    def __cinit__(self, Policies policies not None):
        self.policies, self.sums = policies, Table(sizeof(Sum))

    def add(self, Ledger ledger not None, size_t first, size_t count):
        cdef Queue* queue
        cdef const Range* found
        cdef Sum* total
        for first in range(first, min(first + count, ledger.queues.rows.count)):
            queue = <Queue*>row_at(ledger.queues.rows, first)
            found = self.policies.range_of(queue.id)
            if found.topic and queue.next_offset:
                total = <Sum*>self.sums.insert(found.rule, 0)
                total.queues += 1
                total.size += queue.size_bytes
                total.kept += queue.next_offset - queue.first_offset
                total.appended += queue.next_offset

    def by_policy(self):
        cdef Sum* total
        cdef size_t index
        cdef list found = []
        for index in range(self.sums.rows.count):
            total = <Sum*>row_at(self.sums.rows, index)
            policy = self.policies.policies[total.rule.major]
            found.append((policy, total.queues, total.size, total.kept, total.appended))
        return found
