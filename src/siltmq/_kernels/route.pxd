cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t


cdef struct Place:
    uint32_t shard
    uint32_t queue


# Partitions with consecutive queue ids. The ids of the shards that they are dealt over follow it.
cdef struct Stretch:
    uint32_t queue_delta  # from the topic's first queue, modulo 2^32
    uint32_t count
    uint32_t shard_count


cdef class Lens


@cython.final
@cython.no_gc
cdef class Route:
    cdef readonly str name
    cdef readonly bytes shape
    cdef public object profile
    cdef public Lens lens
    cdef uint8_t topic_id[16]
    cdef readonly uint32_t first_queue
    cdef uint32_t count
    cdef Place found
    cdef public size_t max_batch_bytes
    cdef public uint32_t min_in_sync
    cdef public bint stamps_append_time, is_closed


@cython.final
@cython.no_gc
cdef class Lens:
    cdef readonly Route source
    cdef readonly object filter
    cdef bytes summaries


cdef inline Route source_of(Route route):
    """The route to the queues that hold the messages."""
    return route if route is None or route.lens is None else route.lens.source


cdef inline const Stretch* first_stretch(Route route) noexcept:
    return <const Stretch*><const char*>route.shape


cdef inline const uint32_t* shards_of(const Stretch* stretch) noexcept:
    return <const uint32_t*>(stretch + 1)


cdef inline const Stretch* next_stretch(const Stretch* stretch) noexcept:
    return <const Stretch*>(shards_of(stretch) + stretch.shard_count)


cdef inline Place* place_of(Route route, int64_t partition) noexcept:
    """The result is valid until the next call for this route."""
    if route is None or partition < 0 or partition >= route.count:
        return NULL
    cdef const Stretch* stretch = first_stretch(route)
    cdef uint32_t index = partition
    while index >= stretch.count:
        index -= stretch.count
        stretch = next_stretch(stretch)
    route.found.shard = shards_of(stretch)[index % stretch.shard_count]
    route.found.queue = route.first_queue + stretch.queue_delta + index
    return &route.found
