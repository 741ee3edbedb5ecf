"""Turns wanted partitions into places in the log, and checks what is read from there."""

cimport cython
from libc.stdint cimport INT64_MAX
from libc.stdlib cimport qsort
from libc.string cimport memmove

from . cimport batch as b
from . cimport codes
from .ledger cimport Queue
from .memory cimport load32, load64, row_at
from .memtable cimport MemTable
from .reads cimport route_of
from .route cimport Lens, Route, place_of
from .spans cimport Walk, begin_walk, is_sound, next_batch, padding_of
from .transactions cimport QueueTransactions, Transactions

from .route import FORBIDDEN

cdef enum:
    MAX_SEQUEL_QUEUES = 4096
    # Spans that a filter rules out. After the first so many a waiting reader is told how far it
    # got, since it would walk over them again whenever its queue grows.
    PATIENT_SKIPS = 256
    MAX_QUEUE_SKIPS = 1 << 14
    MAX_SKIPS = 1 << 16


@cython.final
cdef class Source:
    def __cinit__(self, Ledger ledger not None, list tables not None, open_slice):
        self.ledger = ledger
        self.tables = tables
        self.open_slice = open_slice
        self.nearer_node = -1

    @staticmethod
    def refusing(int16_t error):
        cdef Source source = Source(Ledger(), [], None)
        source.refusal = error
        return source

    def redirecting(self, int32_t node):
        cdef Source source = Source(self.ledger, self.tables, self.open_slice)
        source.nearer_node = node
        return source


cdef inline Queue* find_queue(Ledger ledger, Read* read, uint64_t queue_id) noexcept:
    cdef Vector rows = ledger.queues.rows
    cdef Queue* queue
    if read.ledger_row < rows.count:
        queue = <Queue*>row_at(rows, read.ledger_row)
        if queue.id == queue_id:
            return queue
    queue = <Queue*>ledger.queues.find(queue_id, 0)
    if queue != NULL:
        read.ledger_row = queue - <Queue*>rows.data
    return queue


cdef int by_place(const void* left, const void* right) noexcept nogil:
    cdef Part* one = (<Part**>left)[0]
    cdef Part* other = (<Part**>right)[0]
    if one.shard != other.shard:
        return -1 if one.shard < other.shard else 1
    return (one.span.position > other.span.position) - (one.span.position < other.span.position)


cdef bint may_share_read(Policies policies, uint64_t queue, uint64_t other) noexcept:
    """One topic pays for a read's place in the cache, so one with a limit reads alone."""
    return (
        policies is None
        or queue == other
        or policies.range_of(queue).topic == policies.range_of(other).topic
        or (policies.rule_of(queue).cache_bytes < 0 and policies.rule_of(other).cache_bytes < 0)
    )


cdef inline bint may_borrow(Part* part) noexcept:
    """Verifying closes up the headers of frames, which must not happen in shared memory."""
    return part.slice < 0 and part.loan < 0 and not padding_of(&part.span)


@cython.final
cdef class Plan:
    def __cinit__(
        self,
        Reads reads not None,
        routes not None,
        list sources not None,
        int64_t max_bytes,
        int64_t max_copied_bytes,
        size_t slice_bytes,
    ):
        self.reads = reads
        self.routes = [route_of(routes, topic) for topic in reads.topics]
        cdef Route route
        cdef Py_ssize_t number
        for number, route in enumerate(self.routes):
            if route is not None and route.lens is not None:
                self.routes[number] = route.lens.source
                if route.lens.filter is not None:
                    self.lenses = self.lenses or {}
                    self.lenses[number] = route.lens
        self.route_table = routes
        self.sources = sources
        self.max_bytes = max_bytes
        self.copy_room = max_copied_bytes
        self.least_room = max_copied_bytes // 8
        self.slice_bytes = slice_bytes
        self.first_turn = reads.first_turn
        self.answers = Vector(sizeof(Answer))
        self.parts = Vector(sizeof(Part))
        self.slices = []
        self.loans = []
        self.damage = []

    @property
    def slice_count(self):
        return len(self.slices)

    @property
    def room_bytes(self):
        if not self.is_open:
            return 0
        cdef Answer* answer = <Answer*>row_at(self.answers, self.answers.count - 1)
        return answer.max_bytes - answer.size

    def gather(self):
        cdef Vector rows = self.reads.table.rows
        cdef Read* read
        cdef Answer* answer
        if self.is_open:  # the index ended before the queue did
            self.fail(<Answer*>row_at(self.answers, self.answers.count - 1), None)
        while self.turn < rows.count:
            read = <Read*>row_at(rows, (self.first_turn + self.turn) % rows.count)
            self.turn += 1
            # A later request may add a topic to the session while this one waits for the disk.
            if read.topic >= <size_t>len(self.routes):
                continue
            answer = self.inspect(read)
            if answer == NULL or answer.error or answer.nearer_node >= 0 or self.full:
                continue
            if answer.offset < answer.end_offset:
                self.is_open = True
                if not self.take_from_memory(answer):
                    return answer.place.shard, answer.place.queue, answer.next_offset
        return None

    cdef Answer* inspect(self, Read* read) except? NULL:
        """Start a partition's answer, unless there is nothing new to tell the reader."""
        cdef Place* place = place_of(self.routes[read.topic], read.partition)
        cdef bint is_known = place != NULL and place.shard < <size_t>len(self.sources)
        cdef Source source = self.sources[place.shard] if is_known else None
        cdef Queue* queue = NULL
        cdef QueueTransactions transactions
        cdef int64_t start = -1, end = -1
        cdef int16_t error = 0
        cdef Lens lens = None if self.lenses is None else self.lenses.get(read.topic)
        if place == NULL:
            error = codes.UNKNOWN_TOPIC_OR_PARTITION
            if self.routes[read.topic] is FORBIDDEN:
                error = codes.TOPIC_AUTHORIZATION_FAILED
            elif self.routes[read.topic] is None and type(self.reads.topics[read.topic]) is bytes:
                error = codes.UNKNOWN_TOPIC_ID
        elif not is_known:
            error = codes.NOT_LEADER_OR_FOLLOWER
        elif source is None:
            error = codes.KAFKA_STORAGE_ERROR
        elif source.refusal:
            error = source.refusal
        elif read.leader_epoch > source.ledger.epoch:
            error = codes.UNKNOWN_LEADER_EPOCH
        elif 0 <= read.leader_epoch < source.ledger.epoch:
            error = codes.FENCED_LEADER_EPOCH
        else:
            queue = find_queue(source.ledger, read, place.queue)
            start = queue.first_offset if queue else 0
            end = queue.committed_offset if queue else 0
            if read.offset < start or read.offset > (queue.next_offset if queue else 0):
                error = codes.OFFSET_OUT_OF_RANGE
            elif source.nearer_node >= 0:
                self.has_errors = True  # so that the reader is told at once
            elif read.offset >= end and start == read.reported_start and end == read.reported_end:
                return NULL
            # A reader that skips may need little of its backlog, so it isn't taken for a scan.
            elif read.offset < end and (lens is None or lens.summaries is None):
                self.backlog_bytes += <int64_t>(
                    <double>queue.size_bytes * (end - read.offset) / (end - start)
                )

        cdef Answer* answer = <Answer*>self.answers.add()
        answer.topic = read.topic
        answer.partition = read.partition
        answer.error = error
        answer.nearer_node = -1 if error else source.nearer_node
        answer.log_start = start
        answer.high_watermark = end
        answer.stable_offset = source.ledger.stable_of(queue) if queue else end
        answer.end_offset, answer.prunings = end, -1
        if queue != NULL and self.reads.only_committed:
            answer.end_offset = answer.stable_offset
            transactions = source.ledger.transactions.of(queue.id)
            if transactions is not None and transactions.aborted.count:
                answer.prunings = source.ledger.transactions.prunings
        answer.offset = answer.next_offset = read.offset
        answer.max_bytes = read.max_bytes
        answer.first_part = self.parts.count
        answer.is_filtered = lens is not None
        if error:
            self.has_errors = True
        else:
            answer.place = place[0]
        return answer

    cdef bint take_from_memory(self, Answer* answer) except -1:
        """Plan from the memory tables. False if the next offset isn't in them."""
        cdef MemTable table
        cdef Span* span
        cdef int32_t index
        for table in (<Source>self.sources[answer.place.shard]).tables:
            index = table.seek(answer.place.queue, answer.next_offset)
            while index >= 0:
                span = <Span*>row_at(table.entries, index)
                if span.base_offset > answer.next_offset:
                    return False
                if not self.take_span(answer, span):
                    return True
                index = table.following(index)
        return False

    def take(self, entries):
        cdef View view = View(entries)
        cdef size_t index
        for index in range(view.size // sizeof(Span)):
            if not self.is_open:
                break
            self.take_span(
                <Answer*>row_at(self.answers, self.answers.count - 1), <Span*>view.data + index
            )
        return self.is_open

    def skip(self, entries):
        cdef View view = View(entries)
        cdef const Span* span = <const Span*>view.data
        cdef Answer* answer
        cdef size_t index = 0
        while self.is_open and index < view.size // sizeof(Span):
            answer = <Answer*>row_at(self.answers, self.answers.count - 1)
            if not self.is_ruled_out(answer, span + index):
                return memoryview(entries)[index * sizeof(Span):] if index else entries
            self.take_span(answer, span + index)
            index += 1
        return b""

    def postpone(self):
        if not self.is_open:
            return False
        self.is_open = False
        cdef Answer* answer = <Answer*>row_at(self.answers, self.answers.count - 1)
        self.limited |= answer.part_count > 0
        return answer.part_count == 0

    def sequel(self, int64_t max_bytes):
        cdef Reads reads = Reads()
        cdef Answer* answer
        cdef Read* read
        cdef size_t index
        reads.only_committed = self.reads.only_committed
        for index in range(self.answers.count):
            answer = <Answer*>row_at(self.answers, (self.next_first + index) % self.answers.count)
            if answer.error or answer.nearer_node >= 0:
                continue
            if answer.next_offset < answer.end_offset:
                reads.put(
                    reads.number_of(self.reads.topics[answer.topic]),
                    answer.partition, answer.next_offset, answer.max_bytes, -1,
                )
                if reads.table.rows.count == MAX_SEQUEL_QUEUES:
                    break
        for index in range(reads.table.rows.count):
            read = <Read*>row_at(reads.table.rows, index)
            read.max_bytes = max(read.max_bytes, max_bytes // <int64_t>reads.table.rows.count)
        return Plan(reads, self.route_table, self.sources, max_bytes, max_bytes, INT64_MAX)

    def afresh(self):
        self.reads.first_turn = self.first_turn
        return Plan(
            self.reads, self.route_table, self.sources, self.max_bytes, self.max_bytes, INT64_MAX
        )

    cdef bint take_span(self, Answer* answer, const Span* span) except -1:
        """Add a span to the open answer, and tell whether that wants more."""
        cdef int64_t room
        if span.last_offset < answer.next_offset:
            return True
        if span.base_offset > answer.next_offset:
            return self.fail(answer, None)
        if answer.is_filtered and self.is_ruled_out(answer, span):
            return self.skip_span(answer, span)
        self.is_open = False
        # The first batch goes out whatever its size, or a reader could never pass it.
        if self.size:
            # A partition that was cut short would waste what has been read ahead for it.
            room = self.copy_room - (0 if answer.size else min(answer.max_bytes, self.least_room))
            if self.size + span.size > self.max_bytes or room <= 0:
                self.full = True
                self.rotate(answer)
                return False
            if answer.size + span.size > answer.max_bytes:
                self.limited = True
                if answer.size == 0:
                    self.rotate(answer)
                return False

        piece = None
        cdef bint is_whole = span.last_offset < answer.end_offset and not answer.is_filtered
        if span.size >= self.slice_bytes and is_whole and not padding_of(span):
            piece = (<Source>self.sources[answer.place.shard]).open_slice(span.position, span.size)
        cdef Part* part = <Part*>self.parts.add()
        part.span = span[0]
        part.shard = answer.place.shard
        part.loan = -1
        if piece is None:
            part.slice = -1
            self.copy_room -= span.size
            self.unverified_bytes += span.size
        else:
            part.slice = len(self.slices)
            self.slices.append(piece)
        answer.part_count += 1
        answer.size += span.size
        answer.next_offset = min(span.last_offset + 1, answer.end_offset)
        answer.epoch = span.epoch
        self.size += span.size
        self.is_open = answer.next_offset < answer.end_offset
        return self.is_open

    cdef bint is_ruled_out(self, Answer* answer, const Span* span) except -1:
        cdef Lens lens = self.lenses[answer.topic] if answer.is_filtered else None
        cdef bytes wanted = None if lens is None else lens.summaries
        cdef uint32_t bits
        if wanted is None:
            return False
        for bits in (<const uint32_t*><const char*>wanted)[:len(wanted) // sizeof(uint32_t)]:
            if span.tags & bits == bits:
                return False
        return True

    cdef bint skip_span(self, Answer* answer, const Span* span) noexcept:
        """Pass over it unread, and tell whether the answer wants more."""
        answer.next_offset = min(span.last_offset + 1, answer.end_offset)
        answer.epoch = span.epoch
        answer.skips += 1
        self.skips += 1
        self.limited |= self.skips >= PATIENT_SKIPS
        self.is_open = answer.next_offset < answer.end_offset and answer.skips < MAX_QUEUE_SKIPS
        if self.skips >= MAX_SKIPS:
            self.full, self.is_open = True, False
            self.rotate(answer)
        return self.is_open

    cdef void rotate(self, Answer* answer) noexcept:
        """Start the next reply with the first partition that this one had to pass over."""
        if not self.rotated:
            self.rotated = True
            self.reads.first_turn = self.first_turn + self.turn - (answer.size == 0)
            self.next_first = self.answers.count - (answer.size == 0)

    cdef int fail(self, Answer* answer, object position) except -1:
        """End an answer where its data is missing. What comes before is still served."""
        self.is_open = False
        if answer.part_count:
            return 0
        cdef Ledger ledger = (<Source>self.sources[answer.place.shard]).ledger
        cdef Queue* queue = <Queue*>ledger.queues.find(answer.place.queue, 0)
        self.has_errors = True
        if queue == NULL or answer.offset < queue.first_offset:  # removed while we read
            answer.error = codes.OFFSET_OUT_OF_RANGE
        else:
            answer.error = codes.CORRUPT_MESSAGE
            self.damage.append((answer.place.shard, answer.place.queue, answer.offset, position))
        return 0

    def runs(self, uint64_t max_gap, uint64_t max_bytes):
        cdef Part* parts = <Part*>self.parts.data
        cdef Span* span
        cdef size_t index = 0, first
        cdef uint64_t start, end
        cdef list runs = []
        while index < self.parts.count:
            first, start = index, parts[index].span.position
            end = start
            while index < self.parts.count:
                span = &parts[index].span
                if (
                    not may_borrow(parts + index)
                    or span.queue != parts[first].span.queue
                    or span.position - end > max_gap
                    or span.position + span.size - start > max_bytes
                ):
                    break
                index, end = index + 1, span.position + span.size
            if index == first:
                index += 1
            else:
                runs.append((first, parts[first].shard, start, end - start, parts[first].span.queue))
        return runs

    def borrow(self, size_t first, uint64_t position, memory):
        if first >= self.parts.count:
            raise IndexError(first)
        cdef Part* parts = <Part*>self.parts.data
        cdef Part* part
        cdef View view = View(memory)
        cdef uint64_t end = position
        cdef size_t index
        for index in range(first, self.parts.count):
            part = parts + index
            if (
                part.span.queue != parts[first].span.queue
                or part.span.position + part.span.size > position + view.size
            ):
                break
            if part.span.position >= position and may_borrow(part):
                part.loan, part.start = len(self.loans), part.span.position - position
                end = part.span.position + part.span.size
        self.loans.append(view)
        return end

    cdef View memory_of(self, Part* part):
        return self.arena_view if part.loan < 0 else self.loans[part.loan]

    def extents(self, uint64_t max_gap, Policies policies):
        return [
            (shard, position, end - start, queue)
            for shard, position, start, end, queue in self.place_parts(max_gap, INT64_MAX, policies)
        ]

    def lay_out(self, uint64_t max_gap, uint64_t gap_room, Policies policies=None, take=bytearray):
        cdef list extents = self.place_parts(max_gap, gap_room, policies)
        if not extents:
            return extents
        self.arena = take(extents[-1][3])
        if len(self.arena) < extents[-1][3]:
            raise ValueError("the arena is too small")
        self.arena_view = View(self.arena)
        arena = memoryview(self.arena)
        return [
            (shard, position, arena[start:end], queue)
            for shard, position, start, end, queue in extents
        ]

    cdef list place_parts(self, uint64_t max_gap, uint64_t gap_room, Policies policies):
        """Each read's shard and position, its start and end in the arena, and its first queue."""
        cdef Vector order = Vector(sizeof(Part*))
        cdef Part* part
        cdef size_t index, size = 0, first = 0
        cdef uint64_t shard = 0, start = 0, end = 0, queue = 0
        cdef list extents = []
        for index in range(self.parts.count):
            part = <Part*>row_at(self.parts, index)
            if part.slice < 0 and part.loan < 0:
                (<Part**>order.add())[0] = part
        if order.count == 0:
            return extents
        qsort(order.data, order.count, order.width, by_place)
        for index in range(order.count):
            part = (<Part**>order.data)[index]
            if (
                index
                and part.shard == shard
                and part.span.position - end <= min(max_gap, gap_room)
                and may_share_read(policies, queue, part.span.queue)
            ):
                gap_room -= part.span.position - end
            else:
                if index:
                    extents.append((shard, start, first, size, queue))
                shard, start, first, queue = part.shard, part.span.position, size, part.span.queue
            part.start = first + (part.span.position - start)
            end = part.span.position + part.span.size
            size = part.start + part.span.size
        extents.append((shard, start, first, size, queue))
        return extents

    def verify_some(self, int64_t max_bytes):
        cdef Answer* answer
        cdef Part* part
        while self.checked_answers < self.answers.count:
            answer = <Answer*>row_at(self.answers, self.checked_answers)
            if self.checked_parts == 0:
                if max_bytes <= 0:
                    return
                self.planned_parts, answer.part_count, answer.size = answer.part_count, 0, 0
                answer.max_bytes = min(answer.max_bytes, self.max_bytes - self.checked_bytes)
            while self.checked_parts < self.planned_parts:
                if max_bytes <= 0:
                    return
                part = <Part*>row_at(self.parts, answer.first_part + self.checked_parts)
                if part.slice < 0:
                    if self.memory_of(part) is None:
                        raise ValueError("the plan is not laid out")
                    max_bytes -= part.span.size
                    self.unverified_bytes -= part.span.size
                whole = self.verify_part(answer, part)
                answer.part_count += part.span.size > 0
                self.checked_parts += 1
                if not whole:
                    if answer.is_filtered:  # what was skipped beyond here doesn't count
                        answer.next_offset = max(answer.offset, part.span.base_offset)
                        answer.epoch = part.span.epoch
                    self.fail(answer, part.span.position)
                    break
            self.checked_bytes += answer.size
            self.checked_answers, self.checked_parts = self.checked_answers + 1, 0
        self.unverified_bytes = 0

    def verify(self):
        self.verify_some(INT64_MAX)
        self.size, self.verified = self.checked_bytes, True
        return self.damage

    cdef bint verify_part(self, Answer* answer, Part* part) noexcept:
        """Narrow a part to the sound batches that were asked for. False if it ends early."""
        cdef Span* span = &part.span
        if part.slice >= 0:
            answer.size += span.size
            self.records += span.last_offset + 1 - span.base_offset
            return True
        cdef Walk walk
        cdef View memory = self.memory_of(part)
        cdef uint8_t* kept = <uint8_t*>memory.data + part.start
        cdef bint whole = begin_walk(&walk, span, kept)
        span.size = 0
        while whole and walk.left:
            whole = next_batch(&walk)
            if span.size == 0:
                span.position += walk.batch - kept
                part.start += walk.batch - kept
                kept = <uint8_t*>walk.batch
            if not whole or (span.size == 0 and walk.offset <= answer.offset and walk.left):
                continue
            if load64(walk.batch + b.BASE_OFFSET) >= answer.end_offset:
                return False  # an open transaction starts within the span
            if span.size and answer.size + <int64_t>walk.size > answer.max_bytes:
                return False
            if not is_sound(&walk):
                return False
            self.records += 0 if answer.is_filtered else load32(walk.batch + b.RECORD_COUNT)
            if kept + span.size != walk.batch:  # a frame's header lay between
                memmove(kept + span.size, walk.batch, walk.size)
            span.size += walk.size
            answer.size += walk.size
        return whole

    @property
    def is_outdated(self):
        cdef Answer* answer
        cdef Transactions transactions
        cdef size_t index
        for index in range(self.answers.count):
            answer = <Answer*>row_at(self.answers, index)
            if answer.prunings >= 0 and answer.part_count:
                transactions = (<Source>self.sources[answer.place.shard]).ledger.transactions
                if transactions.prunings != <uint64_t>answer.prunings:
                    return True
        return False

    cdef Vector aborted_in(self, Answer* answer):
        """The aborted transactions that the reader must skip, or None."""
        if answer.prunings < 0 or answer.part_count == 0 or answer.is_filtered:
            return None
        return (<Source>self.sources[answer.place.shard]).ledger.transactions.aborted_between(
            answer.place.queue, answer.offset, answer.next_offset
        )

    def refuse(self, uint32_t shard, uint64_t queue, int16_t error):
        cdef Answer* answer
        cdef size_t index
        for index in reversed(range(self.answers.count)):
            answer = <Answer*>row_at(self.answers, index)
            if answer.place.shard == shard and answer.place.queue == queue:
                self.is_open = False
                if answer.part_count == 0:
                    answer.error = error
                    self.has_errors = True
                return

    def outcome(self, size_t index):
        if index >= self.answers.count or not self.verified:
            raise IndexError(index)
        cdef Answer* answer = <Answer*>row_at(self.answers, index)
        if self.slices and not answer.is_filtered:
            raise IndexError(index)
        return answer.error, self.batches_of(answer)

    @property
    def has_filters(self):
        return self.lenses is not None

    def unfiltered(self):
        cdef Answer* answer
        cdef size_t index
        if not self.verified:
            raise ValueError("the plan is not verified")
        found = []
        for index in range(self.answers.count):
            answer = <Answer*>row_at(self.answers, index)
            if answer.is_filtered and not answer.error:
                if answer.part_count or answer.next_offset > answer.offset:
                    found.append((
                        index, answer.place.shard, answer.place.queue, answer.offset,
                        answer.next_offset, answer.epoch, self.lenses[answer.topic].filter,
                    ))
        return found

    def replace(self, size_t index, batches, uint64_t records):
        if index >= self.answers.count or not self.verified:
            raise IndexError(index)
        cdef Answer* answer = <Answer*>row_at(self.answers, index)
        cdef View view = View(batches)
        cdef Part* part = <Part*>self.parts.add()
        part.slice, part.loan, part.span.size = -1, len(self.loans), view.size
        self.loans.append(view)
        self.size += <int64_t>view.size - answer.size
        self.records += records
        answer.first_part, answer.part_count, answer.size = self.parts.count - 1, 1, view.size

    cdef bytes batches_of(self, Answer* answer):
        cdef Part* parts = <Part*>row_at(self.parts, answer.first_part)
        cdef list pieces = []
        cdef View memory
        cdef size_t index
        for index in range(answer.part_count):
            memory = self.memory_of(parts + index)
            pieces.append((memory.data + parts[index].start)[:parts[index].span.size])
        return b"".join(pieces)
