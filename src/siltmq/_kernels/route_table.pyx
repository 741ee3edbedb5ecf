"""Every topic's route, by name, by id and by queue. No step costs more as the table grows."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy, memmove

from .memory cimport Vector, load64
from .route cimport Route, Stretch, first_stretch, next_stretch


cdef extern from "Python.h":
    int PyUnicode_Compare(PyObject* left, PyObject* right)


cdef enum:
    BLOCK_ENTRIES = 256
    RECENT_SLOTS = 1 << 17


cdef struct Entry:
    uint64_t key
    PyObject* route


cdef struct Block:
    Entry* entries
    size_t count


ctypedef bint (*Precedes)(const Entry*, const Entry*) noexcept


cdef bint name_precedes(const Entry* one, const Entry* other) noexcept:
    return PyUnicode_Compare(<PyObject*>one.key, <PyObject*>other.key) < 0


cdef bint key_precedes(const Entry* one, const Entry* other) noexcept:
    return one.key < other.key


cdef bint id_precedes(const Entry* one, const Entry* other) noexcept:
    if one.key != other.key:
        return one.key < other.key
    return memcmp((<Route>one.route).topic_id, (<Route>other.route).topic_id, 16) < 0


cdef inline Entry name_entry(str name, Route route) noexcept:
    return Entry(<uint64_t><PyObject*>name, <PyObject*>route)


cdef inline Entry id_entry(Route route) noexcept:
    return Entry(load64(route.topic_id), <PyObject*>route)


cdef inline Entry queue_entry(Route route, const Stretch* stretch) noexcept:
    """Keyed by the last queue and then the first, so that a search ends in the right stretch."""
    cdef uint32_t first = route.first_queue + stretch.queue_delta
    return Entry((<uint64_t>first + stretch.count - 1) << 32 | first, <PyObject*>route)


@cython.final
cdef class Order:
    """Sorted entries in blocks that are never empty. Each entry owns a reference to its route."""

    cdef Vector blocks
    cdef Precedes precedes
    cdef size_t block, index  # the cursor

    def __cinit__(self):
        self.blocks = Vector(sizeof(Block))

    cdef void clear(self) noexcept:
        for block in (<Block*>self.blocks.data)[:self.blocks.count]:
            for entry in block.entries[:block.count]:
                Py_XDECREF(entry.route)
            free(block.entries)
        self.blocks.count = 0

    cdef Entry* seek(self, Entry wanted) noexcept:
        """Move the cursor to the first entry that doesn't precede this one."""
        cdef Block* blocks = <Block*>self.blocks.data
        cdef size_t low = 0, high = self.blocks.count, middle
        while low < high:
            middle = (low + high) // 2
            if self.precedes(blocks[middle].entries + blocks[middle].count - 1, &wanted):
                low = middle + 1
            else:
                high = middle
        self.block, self.index = low, 0
        if low == self.blocks.count:
            return NULL
        high = blocks[low].count - 1
        while self.index < high:
            middle = (self.index + high) // 2
            if self.precedes(blocks[low].entries + middle, &wanted):
                self.index = middle + 1
            else:
                high = middle
        return blocks[low].entries + self.index

    cdef Entry* advance(self) noexcept:
        cdef Block* blocks = <Block*>self.blocks.data
        self.index += 1
        if self.index == blocks[self.block].count:
            self.block, self.index = self.block + 1, 0
        return blocks[self.block].entries + self.index if self.block < self.blocks.count else NULL

    cdef Route find(self, Entry wanted):
        cdef Entry* found = self.seek(wanted)
        return <Route>found.route if found and not self.precedes(&wanted, found) else None

    cdef Block* add_block(self, size_t number) except NULL:
        self.blocks.extend(1)
        cdef Entry* entries = <Entry*>malloc(BLOCK_ENTRIES * sizeof(Entry))
        if entries == NULL:
            self.blocks.count -= 1
            raise MemoryError
        cdef Block* block = <Block*>self.blocks.data + number
        memmove(block + 1, block, (self.blocks.count - 1 - number) * sizeof(Block))
        block[0] = Block(entries, 0)
        return block

    cdef int insert(self, Entry entry) except -1:
        cdef bint is_last = self.seek(entry) == NULL
        cdef Block* block = <Block*>self.blocks.data + self.block
        cdef size_t index = self.index, half = BLOCK_ENTRIES // 2
        if is_last:
            has_room = self.block and block[-1].count < BLOCK_ENTRIES
            block = block - 1 if has_room else self.add_block(self.block)
            index = block.count
        elif block.count == BLOCK_ENTRIES:
            block = self.add_block(self.block + 1) - 1
            memcpy(block[1].entries, block.entries + half, half * sizeof(Entry))
            block.count = block[1].count = half
            if index > half:
                block, index = block + 1, index - half
        cdef Entry* place = block.entries + index
        memmove(place + 1, place, (block.count - index) * sizeof(Entry))
        place[0] = entry
        block.count += 1
        Py_XINCREF(entry.route)
        return 0

    cdef void remove(self, Entry entry) noexcept:
        """The entry must be there."""
        cdef Entry* place = self.seek(entry)
        cdef Block* block = <Block*>self.blocks.data + self.block
        Py_XDECREF(place.route)
        block.count -= 1
        memmove(place, place + 1, (block.count - self.index) * sizeof(Entry))
        if not block.count:
            free(block.entries)
            self.blocks.count -= 1
            memmove(block, block + 1, (self.blocks.count - self.block) * sizeof(Block))


cdef Order ordered_by(Precedes precedes):
    cdef Order order = Order()
    order.precedes = precedes
    return order


@cython.final
@cython.no_gc
cdef class RouteTable:
    cdef Order names, ids, queues
    cdef PyObject** recent  # by a name's hash, so that a busy topic needs no search
    cdef readonly size_t partition_count, name_bytes
    cdef size_t count

    def __cinit__(self):
        self.names = ordered_by(name_precedes)
        self.ids = ordered_by(id_precedes)
        self.queues = ordered_by(key_precedes)
        self.recent = <PyObject**>calloc(RECENT_SLOTS, sizeof(PyObject*))
        if self.recent == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.recent)
        for order in (self.names, self.ids, self.queues):
            if order is not None:
                (<Order>order).clear()

    def __len__(self):
        return self.count

    cdef PyObject** slot_of(self, str name) except NULL:
        return self.recent + (hash(name) & (RECENT_SLOTS - 1))

    def get(self, str name not None):
        cdef PyObject** slot = self.slot_of(name)
        if slot[0] != NULL and (<Route>slot[0]).name == name:
            return <Route>slot[0]
        route = self.names.find(name_entry(name, None))
        if route is not None:
            slot[0] = <PyObject*>route
        return route

    def with_id(self, bytes topic_id not None):
        cdef Route wanted = Route().copy_as("", topic_id, 0)
        return self.ids.find(id_entry(wanted))

    def locate(self, queue):
        if not 0 <= queue < 2**32:
            return None
        cdef uint32_t wanted = queue, partition = 0
        cdef Entry* found = self.queues.seek(Entry(<uint64_t>wanted << 32, NULL))
        if found == NULL or <uint32_t>found.key > wanted:
            return None
        cdef Route route = <Route>found.route
        cdef const Stretch* stretch = first_stretch(route)
        while queue_entry(route, stretch).key != found.key:
            partition += stretch.count
            stretch = next_stretch(stretch)
        return route, partition + wanted - <uint32_t>found.key

    def starting_at(self, str name not None, size_t limit):
        cdef Entry* entry = self.names.seek(name_entry(name, None))
        cdef list routes = []
        while entry and <size_t>len(routes) < limit:
            routes.append(<Route>entry.route)
            entry = self.names.advance()
        return routes

    def ranges_from(self, uint32_t queue, size_t limit):
        cdef Entry* entry = self.queues.seek(Entry(<uint64_t>queue << 32, NULL))
        cdef list keys = [], routes = []
        # Making a tuple may run the collector, and so other code that moves the cursor.
        while entry and <size_t>len(keys) < limit:
            keys.append(entry.key)
            routes.append(<Route>entry.route)
            entry = self.queues.advance()
        cdef uint64_t key
        return [
            (<uint32_t>key, (key >> 32) + 1 - <uint32_t>key, route)
            for key, route in zip(keys, routes)
        ]

    def add(self, Route route not None):
        if self.names.find(name_entry(route.name, None)) is not None:
            raise ValueError("the name is taken")
        if self.ids.find(id_entry(route)) is not None:
            raise ValueError("the id is taken")
        cdef const Stretch* stretch = first_stretch(route)
        cdef uint32_t left = route.count
        cdef uint64_t key
        cdef Entry* found
        while left:
            key = queue_entry(route, stretch).key
            found = self.queues.seek(Entry(key << 32, NULL))
            if found and <uint32_t>found.key <= key >> 32:
                raise ValueError("a queue is taken")
            left -= stretch.count
            stretch = next_stretch(stretch)

        self.names.insert(name_entry(route.name, route))
        self.ids.insert(id_entry(route))
        stretch, left = first_stretch(route), route.count
        while left:
            self.queues.insert(queue_entry(route, stretch))
            left -= stretch.count
            stretch = next_stretch(stretch)
        self.count += 1
        self.partition_count += route.count
        self.name_bytes += len(route.name)

    def pop(self, str name not None):
        cdef Route route = self.names.find(name_entry(name, None))
        if route is None:
            return None
        self.slot_of(name)[0] = NULL
        self.names.remove(name_entry(name, route))
        self.ids.remove(id_entry(route))
        cdef const Stretch* stretch = first_stretch(route)
        cdef uint32_t left = route.count
        while left:
            self.queues.remove(queue_entry(route, stretch))
            left -= stretch.count
            stretch = next_stretch(stretch)
        self.count -= 1
        self.partition_count -= route.count
        self.name_bytes -= len(name)
        return route
