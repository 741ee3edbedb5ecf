"""Counts what is live in each file, and finds the queues that are due for compaction."""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t, uint64_t

from .cleaning cimport Job
from .growing cimport Growing
from .ledger cimport Ledger, Queue
from .memory cimport Key, Table, Vector, View, row_at
from .memtable cimport MemTable
from .policies cimport Policies, Rule
from .spans cimport Share, Span, batch_bytes, later, oldest_time_of, time_of


cdef struct Usage:
    Key number
    uint64_t entries
    uint64_t size
    uint64_t live
    uint64_t finished
    uint64_t compacted
    int64_t expiry_ms
    int64_t overdue_ms
    bint is_cleanable
    bint is_dirty
    int64_t first_due_queue
    int64_t first_due_offset


# What is known so far of the queue at hand.
cdef struct Tally:
    Queue queue  # a copy; a dropped queue has no live offsets
    Rule rule
    int64_t end_offset
    uint64_t size
    int64_t expiry_ms
    Usage* dying  # the file of its last dead entries
    uint64_t dying_size
    # Of its unbroken front in cleanable files:
    int64_t cleanable_offset
    int64_t open_offset  # of the first transaction that may yet be aborted
    bint is_blocked  # by a message that is too young, or a transaction that is open
    double clean_size
    double dirty_size
    int64_t dirty_ms
    int64_t purge_ms
    int64_t dirty_purge_ms  # of tombstones whose round did not finish


# A cleanable share of the queue at hand.
cdef struct Visit:
    Usage* file
    int64_t offset
    bint is_dirty
    bint purges


cdef inline double part_from(const Span* entry, int64_t offset) noexcept:
    """About how much of an entry lies at or after an offset."""
    cdef int64_t end = entry.last_offset + 1
    return <double>(end - min(end, max(offset, entry.base_offset))) / (end - entry.base_offset)


cdef inline double part_after(const Span* entry, int64_t time_ms) noexcept:
    """About how much of a share is younger than a time."""
    cdef int64_t oldest_ms = oldest_time_of(entry)
    if entry.newest_ms <= time_ms:
        return 0
    if oldest_ms > time_ms:
        return 1
    return <double>(entry.newest_ms - time_ms) / (entry.newest_ms - oldest_ms)


@cython.final
cdef class Census:
    cdef Ledger ledger
    cdef Policies policies
    cdef Table files
    cdef Vector visits
    cdef Growing jobs
    cdef list tables
    cdef int64_t now_ms
    cdef Tally tally
    cdef bint is_open
    cdef readonly uint64_t entries, live_offsets, dirty_offsets
    cdef readonly bint awaits_time

    def __cinit__(
        self,
        Ledger ledger not None,
        Policies policies not None,
        list tables,
        numbers,
        cleanable,
        int64_t now_ms,
    ):
        cdef Usage* file
        self.ledger = ledger
        self.policies = policies
        self.tables = tables
        self.now_ms = now_ms
        self.files = Table(sizeof(Usage))
        self.visits = Vector(sizeof(Visit))
        self.jobs = Growing()
        for number in numbers:
            file = <Usage*>self.files.insert(number, 0)
            file.is_cleanable = number in cleanable
            file.overdue_ms = INT64_MAX
            file.first_due_queue = -1

    def add(self, entries):
        cdef View view = View(entries)
        cdef const Span* entry
        cdef Usage* file
        cdef size_t index
        for index in range(view.size // sizeof(Span)):
            entry = <const Span*>view.data + index
            file = <Usage*>self.files.find(entry.position >> 32, 0)
            if file == NULL:
                continue
            if not self.is_open or entry.queue != self.tally.queue.id:
                self.finish()
                self.begin(entry.queue)
            self.entries += 1
            file.entries += 1
            file.size += batch_bytes(entry)
            if entry.last_offset < self.tally.queue.first_offset:
                self.count_dead(entry, file)
            else:
                self.count_live(entry, file)

    cdef void begin(self, uint64_t queue_id) noexcept:
        cdef Queue* queue = <Queue*>self.ledger.queues.find(queue_id, 0)
        cdef Tally* tally = &self.tally
        self.is_open = True
        self.visits.count = 0
        tally.queue = queue[0] if queue else Queue(queue_id, 0, INT64_MAX, 0, 0, 0, 0, 0)
        tally.rule = self.policies.rule_of(queue_id)[0]
        tally.end_offset = tally.cleanable_offset = tally.queue.first_offset
        tally.open_offset = self.ledger.transactions.first_unstable(queue_id)
        tally.size = tally.expiry_ms = 0
        tally.dying = NULL
        tally.is_blocked = False
        tally.clean_size = tally.dirty_size = 0
        tally.dirty_ms = tally.purge_ms = tally.dirty_purge_ms = INT64_MAX

    cdef void count_dead(self, const Span* entry, Usage* file) noexcept:
        if self.tally.dying != file:
            self.tally.dying, self.tally.dying_size = file, 0
        self.tally.dying_size += batch_bytes(entry)
        file.finished += batch_bytes(entry)

    cdef int count_live(self, const Span* entry, Usage* file) except -1:
        cdef Tally* tally = &self.tally
        cdef int64_t start = max(entry.base_offset, tally.queue.first_offset)
        cdef double part = part_from(entry, start)
        cdef uint64_t size = <uint64_t>max(1.0, batch_bytes(entry) * part)
        if tally.dying == file:
            file.finished -= tally.dying_size
            tally.dying = NULL
        file.live += size
        tally.size += <uint64_t>(batch_bytes(entry) * part)
        tally.end_offset = entry.last_offset + 1
        self.live_offsets += tally.end_offset - start
        # A queue loses only its front, so nothing expires before what precedes it.
        tally.expiry_ms = INT64_MAX if (
            tally.rule.retention_ms < 0 or tally.rule.keeps_unread
        ) else max(tally.expiry_ms, later(time_of(entry.newest_ms), tally.rule.retention_ms))
        file.expiry_ms = max(file.expiry_ms, tally.expiry_ms)
        if tally.rule.compacts:
            file.compacted += size
            file.overdue_ms = min(
                file.overdue_ms, later(oldest_time_of(entry), tally.rule.max_lag_ms)
            )
            if file.is_cleanable and start == tally.cleanable_offset and not tally.is_blocked:
                self.count_cleanable(<const Share*>entry, file, start)
        return 0

    cdef int count_cleanable(self, const Share* share, Usage* file, int64_t start) except -1:
        cdef Tally* tally = &self.tally
        cdef const Span* entry = <const Span*>share
        cdef double dirty = part_from(entry, max(start, tally.queue.clean_offset)), young = 0
        if dirty:
            young = max(part_after(entry, self.old_ms()), part_from(entry, tally.open_offset))
            tally.dirty_ms = min(tally.dirty_ms, oldest_time_of(entry))
            tally.dirty_purge_ms = min(tally.dirty_purge_ms, share.purge_ms)
        tally.clean_size += share.size * (part_from(entry, start) - dirty)
        tally.dirty_size += share.size * max(0.0, dirty - young)
        tally.purge_ms = min(tally.purge_ms, share.purge_ms)
        (<Visit*>self.visits.add())[0] = Visit(
            file, start, dirty > 0, share.purge_ms <= self.now_ms
        )
        tally.cleanable_offset = share.last_offset + 1
        tally.is_blocked = young > 0
        self.awaits_time |= tally.is_blocked
        return 0

    cdef int64_t old_ms(self) noexcept:
        """The latest time that may be compacted. Without a lag, even the future may."""
        return self.now_ms - self.tally.rule.min_lag_ms if self.tally.rule.min_lag_ms else INT64_MAX

    cpdef finish(self):
        if self.is_open and self.tables is not None:
            self.correct_size()
            if self.visits.count:
                self.plan_compaction()
        self.is_open = False

    cdef int correct_size(self) except -1:
        """With what has arrived since the entries were taken, if memory still has all of that."""
        cdef Queue* queue = <Queue*>self.ledger.queues.find(self.tally.queue.id, 0)
        cdef int64_t offset = self.tally.end_offset
        cdef uint64_t size = self.tally.size
        cdef MemTable table
        cdef Span* span
        cdef int32_t index
        if queue == NULL or queue.first_offset != self.tally.queue.first_offset:
            return 0
        for table in self.tables if offset < queue.next_offset else ():
            index = table.seek(queue.id, offset)
            while index >= 0 and (<Span*>row_at(table.entries, index)).base_offset == offset:
                span = <Span*>row_at(table.entries, index)
                offset, size = span.last_offset + 1, size + span.size
                index = table.following(index)
        if offset == queue.next_offset:
            queue.size_bytes = size
        return 0

    cdef bint is_due(self) noexcept:
        cdef Tally* tally = &self.tally
        cdef int64_t overdue_ms = later(tally.dirty_ms, tally.rule.max_lag_ms)
        cdef double least_dirty = tally.rule.min_dirty_ratio * (tally.dirty_size + tally.clean_size)
        if tally.dirty_purge_ms <= self.now_ms or (
            tally.dirty_size and (tally.dirty_size >= least_dirty or overdue_ms <= self.now_ms)
        ):
            return True
        self.awaits_time |= min(tally.purge_ms, overdue_ms) < INT64_MAX
        return False

    cdef int plan_compaction(self) except -1:
        """Expired tombstones alone cost only the files that hold them, and note no keys."""
        cdef Tally* tally = &self.tally
        cdef bint is_due = self.is_due(), purges = tally.purge_ms <= self.now_ms
        cdef int64_t start = max(tally.queue.first_offset, tally.queue.clean_offset)
        cdef int64_t noted = min(start, tally.cleanable_offset)
        cdef int64_t decided = min(tally.cleanable_offset, tally.open_offset)
        cdef int64_t end = max(noted, decided) if is_due else noted
        cdef Job job = Job(
            tally.queue.id, start, noted, end, self.old_ms(), tally.rule.tombstone_ms, purges, False
        )
        cdef Visit* visit
        cdef size_t index
        if not (is_due or purges):
            return 0
        self.jobs.append(&job, sizeof(Job))
        self.dirty_offsets += end - noted
        for index in range(self.visits.count):
            visit = <Visit*>row_at(self.visits, index)
            visit.file.is_dirty |= is_due and visit.is_dirty
            if (is_due or visit.purges) and visit.file.first_due_queue < 0:
                visit.file.first_due_queue = tally.queue.id
                visit.file.first_due_offset = visit.offset
        return 0

    cdef Usage* file_of(self, uint32_t number) except NULL:
        cdef Usage* file = <Usage*>self.files.find(number, 0)
        if file == NULL:
            raise KeyError(number)
        return file

    def usage(self, uint32_t number):
        cdef Usage* file = self.file_of(number)
        return (
            file.entries,
            file.size,
            file.live,
            file.finished,
            file.compacted,
            file.expiry_ms,
            file.overdue_ms,
            file.is_dirty,
            file.first_due_queue,
        )

    def first_due(self, uint32_t number):
        cdef Usage* file = self.file_of(number)
        return file.first_due_queue, file.first_due_offset

    def take_jobs(self):
        return self.jobs.lend()
