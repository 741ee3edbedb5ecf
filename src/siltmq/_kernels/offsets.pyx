"""Every group's committed offsets, in the order of group and queue, with no object for each."""

cimport cython
from libc.stdint cimport UINT32_MAX, UINT64_MAX
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy

from . cimport batch as b
from . cimport offset_records as r
from .memory cimport View, load32, load64
from .offset_records cimport OffsetRecords
from .policies cimport Policies, Rule
from .record cimport Cursor, Record, read_record
from .sorted_rows cimport Walk

from siltmq._errors import DamageError


cdef struct QueueRange:
    uint64_t first
    uint64_t end


cdef Value value_of(const Offset* row) noexcept:
    cdef Value value = Value(row.offset, row.epoch, row.time_ms, -1, <const uint8_t*>b"", 0)
    if row.extra:
        value.retention_ms = row.extra.retention_ms
        value.metadata = <const uint8_t*>(row.extra + 1)
        value.metadata_size = row.extra.metadata_size
    return value


cdef tuple position_of(const Offset* row):
    cdef Value value = value_of(row)
    return value.offset, value.epoch, (<const char*>value.metadata)[:value.metadata_size].decode()


@cython.final
@cython.no_gc
cdef class Group:
    """Exists while it has an offset."""


@cython.final
@cython.no_gc
cdef class OffsetTable:
    def __cinit__(self):
        self.rows = SortedRows(sizeof(Offset))
        self.groups_by_id = {}
        self.groups_by_number = {}

    def __dealloc__(self):
        cdef size_t leaf, index
        for leaf in range(self.rows.leaves.count if self.rows is not None else 0):
            for index in range(self.rows.leaf(leaf).count):
                free((<Offset*>self.rows.row(self.rows.leaf(leaf), index)).extra)

    def __len__(self):
        return self.rows.count

    cdef Group group_named(self, const uint8_t* name, size_t size, bint create):
        cdef Group group = self.last_group
        if group is not None and <size_t>len(group.encoded_id) == size:
            if memcmp(<const char*>group.encoded_id, name, size) == 0:
                return group
        group_id = (<const char*>name)[:size].decode()
        group = self.groups_by_id.get(group_id)
        if group is None and create:
            group = Group.__new__(Group)
            group.id = group_id
            group.encoded_id = name[:size]
            # A number is not given again for as long as can be, since a walk may still hold it.
            while not group.number or group.number in self.groups_by_number:
                group.number = self.last_number = self.last_number % (UINT32_MAX - 1) + 1
            self.groups_by_id[group_id] = self.groups_by_number[group.number] = group
        self.last_group = group
        return group

    cdef Group group_of(self, uint64_t key):
        if self.last_group is None or self.last_group.number != key >> 32:
            self.last_group = self.groups_by_number.get(key >> 32)
        return self.last_group

    cdef int put(self, Group group, uint32_t queue, const uint8_t* value, size_t size) except -1:
        cdef size_t count = self.rows.count, metadata_size = size - r.VALUE_METADATA
        cdef int64_t retention_ms = load64(value + r.VALUE_RETENTION)
        cdef Offset* row = <Offset*>self.rows.insert(key_of(group.number, queue))
        group.count += self.rows.count - count
        row.offset = load64(value + r.VALUE_OFFSET)
        row.epoch = load32(value + r.VALUE_EPOCH)
        row.time_ms = load64(value + r.VALUE_TIME)
        free(row.extra)
        row.extra = NULL
        if metadata_size or retention_ms != -1:
            row.extra = <Extra*>malloc(sizeof(Extra) + metadata_size)
            if row.extra == NULL:
                raise MemoryError
            row.extra[0] = Extra(retention_ms, metadata_size)
            memcpy(row.extra + 1, value + r.VALUE_METADATA, metadata_size)
        return 0

    cdef int remove(self, Group group, uint32_t queue) except -1:
        cdef Offset* row = <Offset*>self.rows.find(key_of(group.number, queue))
        if row:
            free(row.extra)
            self.rows.remove(row.key)
            group.count -= 1
            if not group.count:
                del self.groups_by_id[group.id], self.groups_by_number[group.number]
                self.last_group = None
        return 0

    def apply(self, batch):
        cdef View view = View(batch)
        cdef size_t size = b.batch_size(view.data, view.size)
        if not size or view.data[b.ATTRIBUTES + 1] & b.CODEC_MASK:
            raise DamageError("the groups' journal has a batch that is cut short or compressed")
        cdef Cursor records = Cursor(view.data + b.BATCH_HEADER_BYTES, view.data + size)
        cdef Record record
        cdef Group group
        cdef uint64_t queue
        cdef bint is_removal
        cdef list others = []
        while records.at < records.end:
            if not read_record(&records, view.data, &record) or record.key.size < 1:
                raise DamageError("the groups' journal has a malformed record")
            is_removal = record.value.size < 0
            if record.key.data[0] != r.OFFSET_KIND:
                value = None if is_removal else record.value.data[:record.value.size]
                others.append((record.key.data[:record.key.size], value))
                continue
            if record.key.size < r.KEY_GROUP or 0 <= record.value.size < r.VALUE_METADATA:
                raise DamageError("the groups' journal has an offset that is cut short")
            queue = load64(record.key.data + r.KEY_QUEUE)
            if queue > UINT32_MAX:
                raise DamageError("the groups' journal has an offset of an impossible queue")
            group = self.group_named(
                record.key.data + r.KEY_GROUP, record.key.size - r.KEY_GROUP, not is_removal
            )
            if not is_removal:
                self.put(group, queue, record.value.data, record.value.size)
            elif group is not None:
                self.remove(group, queue)
        return others

    def group_ids(self):
        return self.groups_by_id.keys()

    def count(self, group_id):
        cdef Group group = self.groups_by_id.get(group_id)
        return 0 if group is None else group.count

    def get(self, group_id, uint32_t queue):
        cdef Group group = self.groups_by_id.get(group_id)
        if group is None:
            return None
        cdef Offset* row = <Offset*>self.rows.find(key_of(group.number, queue))
        return position_of(row) if row else None

    def commit_ms(self, group_id, uint32_t queue):
        cdef Group group = self.groups_by_id.get(group_id)
        if group is None:
            return None
        cdef Offset* row = <Offset*>self.rows.find(key_of(group.number, queue))
        return row.time_ms if row else None

    def last_commit_ms(self, Walk walk not None):
        cdef int64_t last_ms = 0
        cdef Offset* row = <Offset*>walk.first()
        while row:
            last_ms = max(last_ms, row.time_ms)
            row = <Offset*>walk.next()
        return last_ms

    def walk(self, size_t step_rows, group_id=None):
        if group_id is None:
            return self.rows.walk(0, UINT64_MAX, step_rows)
        cdef Group group = self.groups_by_id.get(group_id)
        if group is None:
            return self.rows.walk(0, 0, step_rows)
        return self.rows.walk(key_of(group.number, 0), key_of(group.number + 1, 0), step_rows)

    def positions(self, Walk walk not None):
        cdef list found = []
        cdef Offset* row = <Offset*>walk.first()
        while row:
            found.append((<uint32_t>row.key, position_of(row)))
            row = <Offset*>walk.next()
        return found

    def topics(self, Walk walk not None, Policies policies not None):
        cdef list found = []
        cdef uint32_t topic, last = 0
        cdef Offset* row = <Offset*>walk.first()
        while row:
            topic = policies.range_of(<uint32_t>row.key).topic
            if topic and topic != last:
                found.append(topic)
                last = topic
            row = <Offset*>walk.next()
        return found

    def dump(self, Walk walk not None, size_t enough_bytes):
        cdef OffsetRecords records = OffsetRecords()
        cdef Value value
        cdef Offset* row = <Offset*>walk.first()
        while row:
            value = value_of(row)
            records.add(self.group_of(row.key).encoded_id, <uint32_t>row.key, &value)
            if records.out.count >= enough_bytes:
                break
            row = <Offset*>walk.next()
        return records

    def removals(self, Walk walk not None, bytes ranges):
        cdef QueueRange everything = QueueRange(0, UINT64_MAX)
        cdef const QueueRange* doomed = &everything
        cdef size_t count = 1, low, high, middle
        if ranges is not None:
            doomed = <const QueueRange*><const char*>ranges
            count = len(ranges) // sizeof(QueueRange)
        cdef OffsetRecords records = OffsetRecords()
        cdef uint32_t queue
        cdef Offset* row = <Offset*>walk.first()
        while row:
            queue = <uint32_t>row.key
            low, high = 0, count
            while low < high:
                middle = (low + high) // 2
                if doomed[middle].end <= queue:
                    low = middle + 1
                else:
                    high = middle
            if low == count:
                walk.skip_to(key_of((row.key >> 32) + 1, 0))
            elif queue < doomed[low].first:
                walk.skip_to(key_of(row.key >> 32, doomed[low].first))
            else:
                records.add(self.group_of(row.key).encoded_id, queue, NULL)
            row = <Offset*>walk.next()
        return records

    def outlived(
        self,
        Walk walk not None,
        Policies policies not None,
        spared_topics,
        int64_t now_ms,
        int64_t retention_ms,
        int64_t in_use_until_ms,
    ):
        cdef set found = set()
        cdef const Rule* rule
        cdef uint32_t queue
        cdef bint is_old
        cdef Offset* row = <Offset*>walk.first()
        while row:
            queue = <uint32_t>row.key
            if row.extra and row.extra.retention_ms != -1:
                is_old = now_ms - row.time_ms >= row.extra.retention_ms
            else:
                is_old = now_ms - max(row.time_ms, in_use_until_ms) >= retention_ms
            if is_old and policies.range_of(queue).topic not in spared_topics:
                rule = policies.rule_of(queue)
                # A queue in no range has a policy that keeps everything, but no data to keep.
                if not policies.range_of(queue).topic or not (rule.keeps_unread or rule.frees_read):
                    found.add(queue)
            row = <Offset*>walk.next()
        return found
