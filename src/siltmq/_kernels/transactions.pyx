"""The open and aborted transactions of a shard's queues, which decide what a reader may see."""

cimport cython
from libc.stdint cimport INT64_MAX
from libc.string cimport memcpy, memmove

from .memory cimport View


cdef inline Extent* rows_of(Vector extents) noexcept:
    return <Extent*>extents.data


@cython.final
cdef class QueueTransactions:
    def __cinit__(self):
        self.unstable = Vector.__new__(Vector, sizeof(Extent))
        self.aborted = Vector.__new__(Vector, sizeof(Extent))

    cdef size_t first_aborted(self, int64_t offset) noexcept:
        """The place of the first whose marker is at this offset or after."""
        cdef size_t low = 0, high = self.aborted.count, middle
        while low < high:
            middle = (low + high) // 2
            if rows_of(self.aborted)[middle].marker_offset < offset:
                low = middle + 1
            else:
                high = middle
        return low


@cython.final
cdef class Transactions:
    def __cinit__(self):
        self.by_queue = {}

    cdef QueueTransactions of(self, uint64_t queue):
        return <QueueTransactions>self.by_queue.get(queue) if self.by_queue else None

    cdef int begin(self, uint64_t queue, int64_t producer_id, int64_t offset) except -1:
        cdef QueueTransactions known = self.of(queue)
        if known is None:
            known = self.by_queue[queue] = QueueTransactions.__new__(QueueTransactions)
        (<Extent*>known.unstable.add())[0] = Extent(queue, producer_id, offset, INT64_MAX, 0)
        return 0

    cdef int end(self, uint64_t queue, int64_t producer_id, int64_t offset, bint commits) except -1:
        cdef QueueTransactions known = self.of(queue)
        cdef Extent* extent
        cdef Extent* ended = NULL
        cdef int64_t stable_offset = offset + 1
        cdef size_t index
        for index in range(0 if known is None else known.unstable.count):
            extent = rows_of(known.unstable) + index
            if extent.marker_offset != INT64_MAX:
                continue
            if extent.producer_id == producer_id:
                ended = extent
            else:
                stable_offset = min(stable_offset, extent.first_offset)
        if ended:
            ended.marker_offset, ended.stable_offset = offset, stable_offset
            if self.endings is not None:
                self.endings.append((queue, producer_id, offset, commits))
            if not commits:
                (<Extent*>known.aborted.add())[0] = ended[0]
        return 0

    cdef int commit(self, uint64_t queue, int64_t end_offset) except -1:
        """The queue's batches before this offset are committed in the log."""
        cdef QueueTransactions known = self.of(queue)
        if known is None:
            return 0
        cdef Extent* rows = rows_of(known.unstable)
        cdef size_t index, count = 0
        for index in range(known.unstable.count):
            if rows[index].marker_offset >= end_offset:
                rows[count] = rows[index]
                count += 1
        known.unstable.count = count
        if not (count or known.aborted.count):
            del self.by_queue[queue]
        return 0

    cdef int64_t first_unstable(self, uint64_t queue) noexcept:
        cdef QueueTransactions known = self.of(queue)
        if known is None or known.unstable.count == 0:
            return INT64_MAX
        return rows_of(known.unstable).first_offset

    cdef list open_producers(self, uint64_t queue):
        cdef QueueTransactions known = self.of(queue)
        cdef size_t index
        return [
            rows_of(known.unstable)[index].producer_id
            for index in range(0 if known is None else known.unstable.count)
            if rows_of(known.unstable)[index].marker_offset == INT64_MAX
        ]

    cdef int forget_aborted(self, uint64_t queue, int64_t before_offset) except -1:
        """Their records are gone."""
        cdef QueueTransactions known = self.of(queue)
        cdef size_t count = 0 if known is None else known.first_aborted(before_offset)
        if count == 0:
            return 0
        self.prunings += 1
        known.aborted.count -= count
        memmove(
            known.aborted.data, rows_of(known.aborted) + count, known.aborted.count * sizeof(Extent)
        )
        return self.commit(queue, 0)

    cdef int drop(self, uint64_t queue) except -1:
        if self.of(queue) is not None:
            self.prunings += 1
            del self.by_queue[queue]
        return 0

    cdef Vector aborted_between(self, uint64_t queue, int64_t start, int64_t end):
        """Those that reach into these offsets, or None."""
        cdef QueueTransactions known = self.of(queue)
        cdef Vector found = None
        cdef Extent* extent
        cdef size_t index
        if known is None:
            return None
        for index in range(known.first_aborted(start), known.aborted.count):
            extent = rows_of(known.aborted) + index
            if extent.first_offset < end:
                if found is None:
                    found = Vector.__new__(Vector, sizeof(Extent))
                (<Extent*>found.add())[0] = extent[0]
            if extent.stable_offset >= end:
                break
        return found

    def aborted(self, uint64_t queue, int64_t start, int64_t end):
        cdef Vector found = self.aborted_between(queue, start, end)
        cdef size_t index
        return [
            (rows_of(found)[index].producer_id, rows_of(found)[index].first_offset)
            for index in range(0 if found is None else found.count)
        ]

    def open_offset(self, uint64_t queue, int64_t producer_id):
        cdef QueueTransactions known = self.of(queue)
        cdef Extent* extent
        cdef size_t index
        for index in range(0 if known is None else known.unstable.count):
            extent = rows_of(known.unstable) + index
            if extent.producer_id == producer_id and extent.marker_offset == INT64_MAX:
                return extent.first_offset
        return None

    def withholds(self, uint64_t queue, int64_t producer_id, int64_t offset):
        cdef QueueTransactions known = self.of(queue)
        cdef Extent* extent
        cdef size_t index
        for index in range(0 if known is None else known.unstable.count):
            extent = rows_of(known.unstable) + index
            if extent.producer_id == producer_id:
                if extent.first_offset <= offset < extent.marker_offset:
                    return True
        return any([each == producer_id for each, _ in self.aborted(queue, offset, offset + 1)])

    def count(self):
        cdef QueueTransactions known
        cdef size_t unstable = 0, aborted = 0
        for known in self.by_queue.values():
            unstable += known.unstable.count
            aborted += known.aborted.count
        return unstable, aborted

    def dump(self):
        cdef Vector rows = Vector(sizeof(Extent))
        cdef QueueTransactions known
        cdef size_t index
        for known in self.by_queue.values():
            # A snapshot is stored only once all that it covers is committed.
            for index in range(known.unstable.count):
                if rows_of(known.unstable)[index].marker_offset == INT64_MAX:
                    (<Extent*>rows.add())[0] = rows_of(known.unstable)[index]
            if known.aborted.count:
                memcpy(
                    rows.extend(known.aborted.count),
                    known.aborted.data,
                    known.aborted.count * sizeof(Extent),
                )
        return rows.to_bytes()

    def load(self, rows):
        cdef View view = View(rows)
        cdef QueueTransactions known
        cdef Extent extent
        cdef size_t index
        if view.size % sizeof(Extent):
            raise ValueError("not a whole number of rows")
        self.by_queue.clear()
        for index in range(view.size // sizeof(Extent)):
            memcpy(&extent, view.data + index * sizeof(Extent), sizeof(Extent))
            if (known := self.of(extent.queue)) is None:
                known = self.by_queue[extent.queue] = QueueTransactions()
            if extent.marker_offset == INT64_MAX:
                (<Extent*>known.unstable.add())[0] = extent
            else:
                (<Extent*>known.aborted.add())[0] = extent
