"""Sums up whose bytes a shard has, and holds a request's batches to the room that is left."""

cimport cython
from libc.stdint cimport int16_t, int64_t, uint32_t, uint64_t

from . cimport batch as b
from .ledger cimport Ledger, Queue
from .memory cimport Key, Table, load64, row_at
from .policies cimport Policies, Range
from .writes cimport Write, Writes, refuse

cdef uint64_t FIRST_BUCKET_QUEUE = 1ULL << 31
cdef const char* NO_BYTES = "the tenant is at its limit of stored bytes"
cdef const char* NO_TIMERS = "the tenant is at its limit of delayed and half messages"
cdef const char* NO_STATES = "the tenant has its share of max.producer.states"


cdef struct Sum:
    Key rule
    uint64_t size


@cython.final
cdef class Stock:
    cdef Policies policies
    cdef Table sums

    def __cinit__(self, Policies policies not None):
        self.policies, self.sums = policies, Table(sizeof(Sum))

    def add(self, Ledger ledger not None, size_t first, size_t count):
        cdef Queue* queue
        for first in range(first, min(first + count, ledger.queues.rows.count)):
            queue = <Queue*>row_at(ledger.queues.rows, first)
            if queue.size_bytes and queue.id < FIRST_BUCKET_QUEUE:
                self.note(queue.id, queue.size_bytes)

    def add_producers(self, Ledger ledger not None, size_t first, size_t count):
        cdef Table table = ledger.producers.table
        for first in range(first, min(first + count, table.rows.count)):
            self.note((<Key*>row_at(table.rows, first)).major, 1)

    cdef int note(self, uint64_t queue, uint64_t amount) except -1:
        cdef const Range* found = self.policies.range_of(queue)
        if found.topic:
            (<Sum*>self.sums.insert(found.rule, 0)).size += amount
        return 0

    def by_tenant(self):
        cdef Sum* total
        cdef size_t index
        cdef dict sizes = {}
        for index in range(self.sums.rows.count):
            total = <Sum*>row_at(self.sums.rows, index)
            tenant = self.policies.policies[total.rule.major].tenant
            sizes[tenant] = sizes.get(tenant, 0) + total.size
        return sizes


def ration(Writes writes not None, Policies policies not None, room_of, int16_t error):
    cdef Write* write
    cdef size_t index
    cdef int64_t topic = -1, size = 0, parcels = 0
    cdef set blocked = set()
    cdef list refused = []
    tenant = None
    for index in range(writes.rows.count):
        write = <Write*>row_at(writes.rows, index)
        if write.error:
            continue
        if write.topic != topic:
            topic = write.topic
            if (owner := tenant_of(policies, write.place.queue)) != tenant:
                tenant = owner
                size, parcels = room_of(tenant)
        if size <= 0:
            refuse(write, error, NO_BYTES)
            refused.append((tenant, False))
        # A batch must not overtake one that its producer will send again.
        elif (write.parcel_count and parcels <= 0) or (blocked and write.place.queue in blocked):
            refuse(write, error, NO_TIMERS)
            blocked.add(write.place.queue)
            refused.append((tenant, True))
        else:
            size -= write.size + write.parcel_bytes
            parcels -= write.parcel_count
    return refused


def may_crowd(Writes writes not None, Ledger ledger not None):
    return ledger.producers.table.rows.count + writes.rows.count > ledger.producers.limit // 2


def ration_producers(
    Writes writes not None,
    Policies policies not None,
    Ledger ledger not None,
    uint32_t shard,
    held,
    int64_t held_per_free,
    int16_t error,
):
    cdef Table table = ledger.producers.table
    cdef int64_t id, free = min(ledger.producers.limit, 1ULL << 40) - table.rows.count
    cdef Write* write
    cdef size_t index
    cdef set coming = set()
    if writes.validated != writes.rows.count:
        raise ValueError("the batches are not validated")
    for index in range(writes.rows.count):
        write = <Write*>row_at(writes.rows, index)
        if write.error or write.place.shard != shard:
            continue
        id = load64(writes.source.data + write.start + b.PRODUCER_ID)
        if id < 0 or table.find(write.place.queue, id) or (write.place.queue, id) in coming:
            continue
        tenant = tenant_of(policies, write.place.queue)
        if held[tenant] >= held_per_free * free:
            refuse(write, error, NO_STATES)
        else:
            coming.add((write.place.queue, id))
            held[tenant] += 1
            free -= 1


def admitted(Writes writes not None, Policies policies not None):
    cdef Write* write
    cdef size_t index
    cdef int64_t topic = -1, records = 0, size = 0, parcels = 0
    cdef list totals = []
    tenant = None
    for index in range(writes.rows.count):
        write = <Write*>row_at(writes.rows, index)
        if not write.admitted:
            continue
        if write.topic != topic:
            topic = write.topic
            if (owner := tenant_of(policies, write.place.queue)) != tenant:
                if records:
                    totals.append((tenant, records, size, parcels))
                tenant, records, size, parcels = owner, 0, 0, 0
        records += write.record_count
        size += write.size
        if write.parcel_count:
            parcels += write.parcel_count
            size += writes.parcels.size_of(write.first_parcel, write.first_parcel + write.parcel_count)
    if records:
        totals.append((tenant, records, size, parcels))
    return totals


cdef inline object tenant_of(Policies policies, uint32_t queue):
    return policies.policies[policies.range_of(queue).rule].tenant
