"""The memory of the cache pool: pages of files, and the order in which they make room."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from posix.mman cimport munmap

from .memory cimport Key, Table, Vector, View, row_at


cdef extern from "huge_pages.h":
    void* map_memory(size_t size, bint huge)


cdef enum:
    PAGE = 16384
    CHUNK_PAGES = 128
    NONE = -1
    UNUSED = -1
    # A page's rank is the sum of these. Lower ranks make room first.
    INDEX = 1
    PROVEN = 2
    RANKS = 4
    # The chains that a page is in, oldest first.
    BY_RANK = 0
    BY_FILE = 1
    BY_OWNER = 2
    BY_TENANT = 3

PAGE_BYTES = PAGE


cdef struct Chain:
    int32_t first
    int32_t last
    int64_t count


cdef struct Group:
    Key key
    Chain chain


cdef struct Place:
    Key key
    int32_t slot


cdef struct Page:
    uint64_t file
    int64_t number
    uint64_t owner
    int64_t first_use_ms
    uint32_t tenant
    uint32_t size
    uint8_t rank
    uint8_t is_marked
    int32_t before[4]
    int32_t after[4]


@cython.final
@cython.no_gc_clear
cdef class Pages:
    cdef Vector pages, chunks, vacant
    cdef Table places, groups
    cdef Chain ranks[RANKS]
    cdef int64_t floors[RANKS]
    cdef int64_t capacity, proving_ms
    cdef readonly uint64_t marks_met, marks_lost

    def __cinit__(self, int64_t limit_bytes, shares, int64_t proving_ms):
        self.pages, self.vacant = Vector(sizeof(Page)), Vector(sizeof(int32_t))
        self.chunks = Vector(sizeof(void*))
        self.places, self.groups = Table(sizeof(Place)), Table(sizeof(Group))
        self.capacity = min(limit_bytes // PAGE, 1 << 30)
        self.proving_ms = proving_ms
        for rank in range(RANKS):
            self.floors[rank] = int(self.capacity * shares[rank])

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.chunks.count if self.chunks is not None else 0):
            munmap((<void**>self.chunks.data)[index], CHUNK_PAGES * PAGE)

    @property
    def data_bytes(self):
        return (self.ranks[0].count + self.ranks[PROVEN].count) * PAGE

    @property
    def index_bytes(self):
        return (self.ranks[INDEX].count + self.ranks[INDEX + PROVEN].count) * PAGE

    def held_by(self, uint64_t owner):
        return self.count_of(BY_OWNER, owner) * PAGE

    def held_by_tenant(self, uint32_t tenant):
        return self.count_of(BY_TENANT, tenant) * PAGE

    def owners(self):
        cdef Group* groups = <Group*>self.groups.rows.data
        return [
            groups[index].key.major
            for index in range(self.groups.rows.count)
            if groups[index].key.minor == BY_OWNER
        ]

    def put(
        self, uint64_t file, int64_t offset, data, uint64_t owner, int64_t limit_bytes,
        uint32_t tenant=0, int64_t tenant_bytes=INT64_MAX,
    ):
        cdef View view = View(data)
        cdef int64_t limit = min(limit_bytes // PAGE, self.capacity), index, size = view.size
        cdef int64_t share = tenant_bytes // PAGE
        if offset % PAGE:
            raise ValueError("not the start of a page")
        for index in range(min((size + PAGE - 1) // PAGE, limit, share)):
            if limit < self.capacity:
                self.shrink_to(BY_OWNER, owner, limit - 1)
            if share < self.capacity:
                self.shrink_to(BY_TENANT, tenant, share - 1)
            self.store(
                file, offset // PAGE + index, view.data + index * PAGE,
                min(PAGE, size - index * PAGE), owner, tenant, 0,
            )

    def copy(self, uint64_t file, int64_t offset, buffer, int64_t now_ms):
        cdef View view = View(buffer)
        if view.buffer.readonly:
            raise TypeError("the buffer is read-only")
        cdef int64_t done = 0, size, start
        cdef int32_t slot
        while done < <int64_t>view.size:
            slot, start = self.find(file, (offset + done) // PAGE), (offset + done) % PAGE
            if slot == NONE or self.page(slot).size <= start:
                break
            size = min(self.page(slot).size - start, <int64_t>view.size - done)
            memcpy(<uint8_t*>view.data + done, self.memory(slot) + start, size)
            self.use(slot, now_ms)
            done += size
        return done

    def held_until(self, uint64_t file, int64_t offset, int64_t end):
        cdef int32_t slot
        while offset < end:
            slot = self.find(file, offset // PAGE)
            if slot == NONE or self.page(slot).size <= offset % PAGE:
                return offset
            offset += self.page(slot).size - offset % PAGE
        return end

    def missing_until(self, uint64_t file, int64_t offset, int64_t end):
        cdef int32_t slot
        while offset < end:
            slot = self.find(file, offset // PAGE)
            if slot != NONE and self.page(slot).size == PAGE:
                return offset
            offset += PAGE - offset % PAGE
        return end

    def mark(self, uint64_t file, int64_t offset):
        cdef int32_t slot = self.find(file, offset // PAGE)
        if slot != NONE:
            self.page(slot).is_marked = True

    def put_block(self, uint64_t file, int64_t number, data, int64_t now_ms):
        cdef View view = View(data)
        if not self.capacity or view.size > PAGE:
            return False
        self.use(self.store(file, number, view.data, view.size, 0, 0, INDEX), now_ms)
        return True

    def block(self, uint64_t file, int64_t number, int64_t now_ms):
        cdef int32_t slot = self.find(file, number)
        if slot == NONE:
            return None
        self.use(slot, now_ms)
        return PyBytes_FromStringAndSize(<char*>self.memory(slot), self.page(slot).size)

    def shrink(self, uint64_t owner, int64_t limit_bytes):
        self.shrink_to(BY_OWNER, owner, limit_bytes // PAGE)

    def shrink_tenant(self, uint32_t tenant, int64_t limit_bytes):
        self.shrink_to(BY_TENANT, tenant, limit_bytes // PAGE)

    def drop(self, uint64_t file, int64_t offset, int64_t end):
        cdef int64_t number
        cdef int32_t slot
        for number in range(offset // PAGE, (end + PAGE - 1) // PAGE):
            slot = self.find(file, number)
            if slot != NONE:
                self.remove(slot)

    def forget(self, uint64_t file):
        while self.count_of(BY_FILE, file):
            self.remove(self.chain_of(BY_FILE, file).first)

    cdef inline Page* page(self, int32_t slot) noexcept:
        return <Page*>row_at(self.pages, slot)

    cdef inline uint8_t* memory(self, int32_t slot) noexcept:
        return (<uint8_t**>self.chunks.data)[slot // CHUNK_PAGES] + slot % CHUNK_PAGES * PAGE

    cdef int32_t find(self, uint64_t file, int64_t number) noexcept:
        cdef Place* place = <Place*>self.places.find(file, number)
        return place.slot if place else NONE

    cdef int64_t count_of(self, int kind, uint64_t name) noexcept:
        cdef Group* group = <Group*>self.groups.find(name, kind)
        return group.chain.count if group else 0

    cdef Chain* chain_of(self, int kind, uint64_t name) except NULL:
        return &(<Group*>self.groups.insert(name, kind)).chain

    cdef int32_t store(
        self, uint64_t file, int64_t number, const uint8_t* data, size_t size, uint64_t owner,
        uint32_t tenant, int rank,
    ) except -1:
        cdef int32_t slot = self.find(file, number)
        if slot != NONE:
            self.remove(slot)
        slot = self.take_slot(rank)
        (<Place*>self.places.insert(file, number)).slot = slot
        cdef Page* page = self.page(slot)
        page.file, page.number, page.owner, page.size = file, number, owner, size
        page.rank, page.first_use_ms, page.is_marked, page.tenant = rank, UNUSED, False, tenant
        memcpy(self.memory(slot), data, size)
        self.link(&self.ranks[rank], BY_RANK, slot)
        self.link(self.chain_of(BY_FILE, file), BY_FILE, slot)
        self.link(self.chain_of(BY_OWNER, owner), BY_OWNER, slot)
        self.link(self.chain_of(BY_TENANT, tenant), BY_TENANT, slot)
        return slot

    cdef int32_t take_slot(self, int rank) except -1:
        cdef int64_t count = self.pages.count
        cdef void* chunk
        if not self.vacant.count and count < self.capacity:
            if count == <int64_t>self.chunks.count * CHUNK_PAGES:
                # A pool that is hardly used shouldn't cost a huge page.
                chunk = map_memory(CHUNK_PAGES * PAGE, 0 < count <= self.capacity - CHUNK_PAGES)
                if chunk == NULL:
                    raise MemoryError
                (<void**>self.chunks.add())[0] = chunk
            self.pages.add()
            return count
        if not self.vacant.count:
            self.evict(self.ranks[self.rank_to_evict(rank)].first)
        self.vacant.count -= 1
        return (<int32_t*>self.vacant.data)[self.vacant.count]

    cdef int rank_to_evict(self, int newcomer) noexcept:
        cdef int rank
        for rank in range(RANKS):
            if self.ranks[rank].count and (
                self.ranks[rank].count + (rank == newcomer) > self.floors[rank]
            ):
                return rank
        rank = 0
        while not self.ranks[rank].count:
            rank += 1
        return rank

    cdef void use(self, int32_t slot, int64_t now_ms) noexcept:
        cdef Page* page = self.page(slot)
        self.marks_met += page.is_marked
        page.is_marked = False
        if page.first_use_ms == UNUSED:
            page.first_use_ms = now_ms
        elif page.rank & PROVEN or now_ms - page.first_use_ms >= self.proving_ms:
            self.unlink(&self.ranks[page.rank], BY_RANK, slot)
            page.rank |= PROVEN
            self.link(&self.ranks[page.rank], BY_RANK, slot)

    cdef int shrink_to(self, int kind, uint64_t name, int64_t limit) except -1:
        while self.count_of(kind, name) > limit:
            self.evict(self.chain_of(kind, name).first)
        return 0

    cdef int evict(self, int32_t slot) except -1:
        self.marks_lost += self.page(slot).is_marked
        return self.remove(slot)

    cdef int remove(self, int32_t slot) except -1:
        cdef Page* page = self.page(slot)
        (<int32_t*>self.vacant.add())[0] = slot
        self.places.remove(self.places.find(page.file, page.number))
        self.unlink(&self.ranks[page.rank], BY_RANK, slot)
        self.leave(BY_FILE, page.file, slot)
        self.leave(BY_TENANT, page.tenant, slot)
        return self.leave(BY_OWNER, page.owner, slot)

    cdef int leave(self, int kind, uint64_t name, int32_t slot) except -1:
        cdef Group* group = <Group*>self.groups.find(name, kind)
        self.unlink(&group.chain, kind, slot)
        return 0 if group.chain.count else self.groups.remove(group)

    cdef void link(self, Chain* chain, int kind, int32_t slot) noexcept:
        self.page(slot).before[kind] = chain.last if chain.count else NONE
        self.page(slot).after[kind] = NONE
        if chain.count:
            self.page(chain.last).after[kind] = slot
        else:
            chain.first = slot
        chain.last = slot
        chain.count += 1

    cdef void unlink(self, Chain* chain, int kind, int32_t slot) noexcept:
        cdef int32_t before = self.page(slot).before[kind], after = self.page(slot).after[kind]
        if before == NONE:
            chain.first = after
        else:
            self.page(before).after[kind] = after
        if after == NONE:
            chain.last = before
        else:
            self.page(after).before[kind] = before
        chain.count -= 1
