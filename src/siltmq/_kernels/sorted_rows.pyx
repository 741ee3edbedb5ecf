"""Fixed-width rows in the order of their first field, a u64 key.

Rows lie in small leaves, so growing never moves or rehashes many at once.
"""

cimport cython
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memmove, memset

cdef enum:
    LEAF_ROWS = 128


@cython.final
@cython.no_gc
cdef class SortedRows:
    """Inserting or removing a row invalidates pointers to the others."""

    def __cinit__(self, size_t width):
        self.width = width
        self.leaves = Vector(sizeof(Leaf))
        self.add_leaf(0)

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.leaves.count if self.leaves is not None else 0):
            free(self.leaf(index).rows)

    cdef Leaf* leaf(self, size_t index) noexcept:
        return <Leaf*>self.leaves.data + index

    cdef uint64_t* row(self, Leaf* leaf, size_t index) noexcept:
        return <uint64_t*>(leaf.rows + index * self.width)

    cdef Spot seek(self, uint64_t key) noexcept:
        """Where the key is or belongs, which may be just past its leaf's last row."""
        cdef size_t low = self.last_leaf, high = self.leaves.count, middle
        # Most callers come in key order.
        if not (
            low < high
            and self.leaf(low).lowest_key <= key
            and (low + 1 == high or key < self.leaf(low + 1).lowest_key)
        ):
            low = 0
            while high - low > 1:
                middle = (low + high) // 2
                if self.leaf(middle).lowest_key <= key:
                    low = middle
                else:
                    high = middle
            self.last_leaf = low
        cdef Leaf* leaf = self.leaf(low)
        low, high = 0, leaf.count
        while low < high:
            middle = (low + high) // 2
            if self.row(leaf, middle)[0] < key:
                low = middle + 1
            else:
                high = middle
        return Spot(self.last_leaf, low)

    cdef void* find(self, uint64_t key) noexcept:
        cdef Spot spot = self.seek(key)
        cdef Leaf* leaf = self.leaf(spot.leaf)
        if spot.row < leaf.count and self.row(leaf, spot.row)[0] == key:
            return self.row(leaf, spot.row)
        return NULL

    cdef void* insert(self, uint64_t key) except NULL:
        """Return the key's row, which is zeroed if it is new."""
        cdef Spot spot = self.seek(key)
        cdef Leaf* leaf = self.leaf(spot.leaf)
        cdef uint64_t* row = self.row(leaf, spot.row)
        if spot.row < leaf.count and row[0] == key:
            return row
        if leaf.count == LEAF_ROWS:
            self.make_room(spot.leaf)
            return self.insert(key)
        memmove(self.row(leaf, spot.row + 1), row, (leaf.count - spot.row) * self.width)
        memset(row, 0, self.width)
        row[0] = key
        leaf.count += 1
        self.count += 1
        return row

    cdef void remove(self, uint64_t key) noexcept:
        """The key must be there."""
        cdef Spot spot = self.seek(key)
        cdef Leaf* leaf = self.leaf(spot.leaf)
        leaf.count -= 1
        self.count -= 1
        memmove(
            self.row(leaf, spot.row),
            self.row(leaf, spot.row + 1),
            (leaf.count - spot.row) * self.width,
        )
        if not self.merge_left(spot.leaf):
            self.merge_left(spot.leaf + 1)

    cdef int add_leaf(self, size_t index) except -1:
        cdef uint8_t* rows = <uint8_t*>malloc(LEAF_ROWS * self.width)
        if rows == NULL:
            raise MemoryError
        self.leaves.extend(1)
        cdef Leaf* leaf = self.leaf(index)
        memmove(leaf + 1, leaf, (self.leaves.count - 1 - index) * sizeof(Leaf))
        leaf[0] = Leaf(0, 0, rows)
        return 0

    cdef int make_room(self, size_t index) except -1:
        """Fill up the leaf before, so that rising keys leave full leaves behind; or else split."""
        cdef size_t room = LEAF_ROWS - self.leaf(index - 1).count if index else 0
        if room >= LEAF_ROWS // 8:
            self.shift_left(index, min(room, <size_t>LEAF_ROWS - 1))
        else:
            self.add_leaf(index)
            self.leaf(index).lowest_key = self.leaf(index + 1).lowest_key
            self.shift_left(index + 1, LEAF_ROWS // 2)
        return 0

    cdef void shift_left(self, size_t index, size_t count) noexcept:
        """Move a leaf's first rows to the end of the one before."""
        cdef Leaf* right = self.leaf(index)
        cdef Leaf* left = right - 1
        memcpy(self.row(left, left.count), right.rows, count * self.width)
        left.count += count
        right.count -= count
        memmove(right.rows, self.row(right, count), right.count * self.width)
        if right.count:
            right.lowest_key = self.row(right, 0)[0]

    cdef bint merge_left(self, size_t index) noexcept:
        """Join a leaf to the one before, if they fit with room to spare or one is empty."""
        if index == 0 or index == self.leaves.count:
            return False
        cdef Leaf* right = self.leaf(index)
        if right.count and right[-1].count and right.count + right[-1].count > 3 * LEAF_ROWS // 4:
            return False
        self.shift_left(index, right.count)
        free(right.rows)
        self.leaves.count -= 1
        memmove(right, right + 1, (self.leaves.count - index) * sizeof(Leaf))
        return True

    cdef Walk walk(self, uint64_t first_key, uint64_t end_key, size_t step_rows):
        cdef Walk walk = Walk.__new__(Walk)
        walk.rows = self
        walk.next_key = first_key
        walk.end_key = end_key
        walk.step_rows = step_rows
        return walk


@cython.final
cdef class Walk:
    """A step is `first`, then `next` until NULL. It resumes by key, so rows may change between."""

    cdef void* first(self) noexcept:
        if self.rows is None:
            self.done = True
        if self.done:
            return NULL
        self.spot = self.rows.seek(self.next_key)
        self.rows_left = self.step_rows
        return self.next()

    cdef void* peek(self) noexcept:
        while self.spot.row == self.rows.leaf(self.spot.leaf).count:
            if self.spot.leaf + 1 == self.rows.leaves.count:
                return NULL
            self.spot = Spot(self.spot.leaf + 1, 0)
        return self.rows.row(self.rows.leaf(self.spot.leaf), self.spot.row)

    cdef void* next(self) noexcept:
        cdef uint64_t* row = <uint64_t*>self.peek()
        self.done = row == NULL or row[0] >= self.end_key
        if self.done or not self.rows_left:
            return NULL
        self.rows_left -= 1
        self.spot.row += 1
        self.next_key = row[0] + 1
        return row

    cdef void skip_to(self, uint64_t key) noexcept:
        cdef uint64_t* row = <uint64_t*>self.peek()
        self.next_key = key
        if row != NULL and row[0] < key:
            self.spot = self.rows.seek(key)
