"""What the hot paths need to know of a topic. The garbage collector never sees one."""

cimport cython
from libc.string cimport memcpy

from array import array


@cython.final
@cython.no_gc
cdef class Lens:
    def __cinit__(self, Route source not None, wanted):
        self.source = source
        self.filter = wanted
        self.summaries = None if wanted is None else wanted.summaries


@cython.final
@cython.no_gc
cdef class Route:
    def __cinit__(self):
        self.name = ""
        self.shape = b""

    def __len__(self):
        return self.count

    @property
    def id(self):
        return (<char*>self.topic_id)[:16]

    def extend(self, uint32_t first_queue, uint32_t count, list shards not None):
        if not shards:
            raise ValueError("partitions need a shard")
        if not count:
            return
        if not self.count:
            self.first_queue = first_queue
        cdef uint32_t queue_delta = first_queue - self.first_queue
        self.shape += array("I", [queue_delta, count, len(shards), *shards]).tobytes()
        self.count += count

    def copy_as(self, str name not None, bytes topic_id not None, uint32_t first_queue):
        if len(topic_id) != 16:
            raise ValueError("a topic's id has 16 bytes")
        cdef Route copy = Route.__new__(Route)
        copy.name = name
        memcpy(copy.topic_id, <const char*>topic_id, 16)
        copy.first_queue = first_queue
        copy.shape = self.shape
        copy.count = self.count
        copy.profile = self.profile
        copy.lens = self.lens
        copy.max_batch_bytes = self.max_batch_bytes
        copy.stamps_append_time = self.stamps_append_time
        copy.is_closed = self.is_closed
        copy.min_in_sync = self.min_in_sync
        return copy

    def place(self, int64_t partition):
        cdef Place* place = place_of(self, partition)
        return None if place == NULL else (place.shard, place.queue)

    def extents(self):
        cdef const Stretch* stretch = first_stretch(self)
        cdef uint32_t left = self.count, first_queue
        found = []
        while left:
            first_queue = self.first_queue + stretch.queue_delta
            shards = [shard for shard in shards_of(stretch)[:stretch.shard_count]]
            found.append((first_queue, stretch.count, shards))
            left -= stretch.count
            stretch = next_stretch(stretch)
        return found


FORBIDDEN = Route()
