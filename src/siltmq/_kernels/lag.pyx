"""Sets committed offsets against the ends of their queues."""

cimport cython
from libc.stdint cimport UINT64_MAX, int64_t, uint32_t, uint64_t
from libc.stdlib cimport qsort

from .ledger cimport Ledger, Queue
from .memory cimport Key, Table, Vector, row_at
from .offsets cimport Group, Offset, OffsetTable, key_of
from .policies cimport Policies
from .sorted_rows cimport SortedRows, Walk

cdef enum:
    MAX_COPIED_QUEUES = 16


cdef struct Bounds:
    uint64_t queue
    int64_t start
    int64_t end


cdef struct Sum:
    uint64_t key  # the group's number, then the topic
    int64_t lag


cdef struct PolicySum:
    Key rule
    int64_t lag


@cython.final
cdef class QueueBounds:
    cdef list large_ledgers
    cdef SortedRows copied

    def __cinit__(self):
        self.large_ledgers = []
        self.copied = SortedRows(sizeof(Bounds))

    def add(self, Ledger ledger not None):
        cdef Queue* queue
        cdef size_t index
        if ledger.queues.rows.count > MAX_COPIED_QUEUES:
            self.large_ledgers.append(ledger)
            return
        # There may be a ledger for each partition, too many to ask in turn.
        for index in range(ledger.queues.rows.count):
            queue = <Queue*>row_at(ledger.queues.rows, index)
            (<Bounds*>self.copied.insert(queue.id))[0] = Bounds(
                queue.id, queue.first_offset, queue.committed_offset
            )

    cdef Bounds of(self, uint32_t queue_id) noexcept:
        cdef Queue* queue
        for ledger in self.large_ledgers:
            queue = <Queue*>(<Ledger>ledger).queues.find(queue_id, 0)
            if queue:
                return Bounds(queue_id, queue.first_offset, queue.committed_offset)
        cdef Bounds* copied = <Bounds*>self.copied.find(queue_id)
        return copied[0] if copied else Bounds(queue_id, 0, 0)

    def overrun(self, OffsetTable offsets not None, Walk walk not None):
        cdef list found = []
        cdef Offset* row = <Offset*>walk.first()
        while row:
            if row.offset > self.of(<uint32_t>row.key).end:
                found.append((offsets.group_of(row.key).id, <uint32_t>row.key))
            row = <Offset*>walk.next()
        return found

    def lag(
        self, OffsetTable offsets not None, Policies policies not None, Walk walk not None, counts
    ):
        cdef int64_t lag = 0, counted = 0
        cdef uint32_t topic, judged = 0
        cdef bint is_counted = False
        cdef Bounds bounds
        cdef Offset* row = <Offset*>walk.first()
        while row:
            topic = policies.range_of(<uint32_t>row.key).topic
            if topic != judged:
                judged, is_counted = topic, topic != 0 and (counts is None or counts(topic))
            if is_counted:
                bounds = self.of(policies.source_of(<uint32_t>row.key))
                lag += max(0, bounds.end - max(bounds.start, row.offset))
                counted += 1
            row = <Offset*>walk.next()
        return lag, counted


cdef int larger_first(const void* left, const void* right) noexcept nogil:
    cdef const Sum* a = <const Sum*>left
    cdef const Sum* b = <const Sum*>right
    if a.lag != b.lag:
        return -1 if a.lag > b.lag else 1
    return -1 if a.key < b.key else 1


@cython.final
cdef class LagSurvey:
    cdef OffsetTable offsets
    cdef Policies policies
    cdef QueueBounds bounds
    cdef SortedRows sums
    cdef Walk summing, ranking
    cdef Vector largest
    cdef Table by_policy
    cdef size_t max_sums
    cdef int64_t lag_to_beat
    cdef object is_wanted

    def __cinit__(
        self,
        OffsetTable offsets not None,
        Policies policies not None,
        QueueBounds bounds not None,
        size_t max_sums,
        size_t step_rows,
        is_wanted=None,
    ):
        self.is_wanted = is_wanted
        self.offsets = offsets
        self.policies = policies
        self.bounds = bounds
        self.sums = SortedRows(sizeof(Sum))
        self.summing = offsets.rows.walk(0, UINT64_MAX, step_rows)
        self.ranking = self.sums.walk(0, UINT64_MAX, step_rows)
        self.largest = Vector(sizeof(Sum))
        self.by_policy = Table(sizeof(PolicySum))
        self.max_sums = max_sums or 1
        self.lag_to_beat = -1

    def step(self):
        if not self.summing.done:
            self.add_up()
        else:
            self.rank()
        return not self.ranking.done

    cdef int add_up(self) except -1:
        cdef Sum* total = NULL
        cdef Bounds bounds
        cdef uint32_t topic
        cdef Offset* row = <Offset*>self.summing.first()
        while row:
            topic = self.policies.range_of(<uint32_t>row.key).topic
            if topic:
                if total == NULL or total.key != key_of(row.key >> 32, topic):
                    total = <Sum*>self.sums.insert(key_of(row.key >> 32, topic))
                bounds = self.bounds.of(self.policies.source_of(<uint32_t>row.key))
                total.lag += max(0, bounds.end - max(bounds.start, row.offset))
            row = <Offset*>self.summing.next()
        return 0

    cdef int rank(self) except -1:
        cdef Sum* total = <Sum*>self.ranking.first()
        cdef Group group, judged = None
        cdef bint is_wanted = self.is_wanted is None
        cdef uint32_t rule
        while total:
            if total.lag:
                rule = self.policies.range_of(<uint32_t>total.key).rule
                (<PolicySum*>self.by_policy.insert(rule, 0)).lag += total.lag
            if self.is_wanted is not None:
                group = self.offsets.group_of(total.key)
                if group is not judged:
                    judged, is_wanted = group, group is not None and self.is_wanted(group.id)
            if is_wanted and total.lag > self.lag_to_beat:
                (<Sum*>self.largest.add())[0] = total[0]
                if self.largest.count == 2 * self.max_sums:
                    self.keep_largest()
            total = <Sum*>self.ranking.next()
        return 0

    cdef void keep_largest(self) noexcept:
        if self.largest.count:
            qsort(self.largest.data, self.largest.count, sizeof(Sum), larger_first)
        if self.largest.count > self.max_sums:
            self.largest.count = self.max_sums
            self.lag_to_beat = (<Sum*>row_at(self.largest, self.max_sums - 1)).lag

    def by_tenant(self):
        cdef PolicySum* total
        cdef size_t index
        cdef dict lags = {}
        for index in range(self.by_policy.rows.count):
            total = <PolicySum*>row_at(self.by_policy.rows, index)
            tenant = self.policies.policies[total.rule.major].tenant
            lags[tenant] = lags.get(tenant, 0) + total.lag
        return lags

    def result(self):
        cdef list found = []
        cdef Group group
        cdef Sum* total
        cdef size_t index
        self.keep_largest()
        for index in range(self.largest.count):
            total = <Sum*>row_at(self.largest, index)
            group = self.offsets.group_of(total.key)
            if group is not None:
                found.append((group.id, <uint32_t>total.key, total.lag))
        return found
