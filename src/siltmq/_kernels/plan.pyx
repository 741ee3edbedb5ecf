"""Turns wanted partitions into the spans that answer them."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdint cimport INT64_MAX
from libc.string cimport memcpy

from . cimport codes
from .ledger cimport Queue
from .loans cimport LentSpan, find_lent
from .memory cimport row_at
from .memtable cimport MemTable
from .reads cimport route_of
from .route cimport Lens, Route, place_of
from .spans cimport padding_of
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
        self.loans = Loans.__new__(Loans)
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


cdef inline bint has_no_news(const Read* read, int64_t start, int64_t end) noexcept:
    return read.offset >= end and start == read.reported_start and end == read.reported_end


cdef size_t count_quiet(Plan plan, uint64_t topic, Read* reads, size_t limit) noexcept:
    """How many of these are plainly such as `inspect` passes over. Most of a wide session is."""
    cdef Route route = plan.routes[topic]
    cdef Source source = None
    cdef uint32_t shard = 0
    cdef Read* read
    cdef Place* place
    cdef Queue* queue
    cdef size_t index
    for index in range(limit):
        read = reads + index
        place = place_of(route, read.partition) if read.topic == topic else NULL
        if place == NULL:
            return index
        if source is None or place.shard != shard:
            shard = place.shard
            source = plan.sources[shard] if shard < <size_t>len(plan.sources) else None
            if source is None or source.refusal or source.nearer_node >= 0:
                return index
        queue = find_queue(source.ledger, read, place.queue)
        if (
            queue == NULL
            or (read.leader_epoch >= 0 and read.leader_epoch != source.ledger.epoch)
            or not queue.first_offset <= read.offset <= queue.next_offset
            or not has_no_news(read, queue.first_offset, queue.committed_offset)
        ):
            return index
    return limit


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
        self.memories = []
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
        cdef size_t row
        if self.is_open:  # the index ended before the queue did
            self.fail(<Answer*>row_at(self.answers, self.answers.count - 1), None)
        while self.turn < rows.count:
            row = (self.first_turn + self.turn) % rows.count
            read = <Read*>row_at(rows, row)
            self.turn += 1
            # A later request may add a topic to the session while this one waits for the disk.
            if read.topic >= <size_t>len(self.routes):
                continue
            answer = self.inspect(read)
            if answer == NULL:
                self.turn += count_quiet(
                    self, read.topic, read + 1, rows.count - max(row + 1, self.turn)
                )
                continue
            if answer.error or answer.nearer_node >= 0 or self.full:
                continue
            if answer.offset < answer.end_offset:
                self.is_open = True
                if not (self.take_from_tables(answer) or self.take_from_loans(answer)):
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
            elif has_no_news(read, start, end):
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

    cdef bint take_from_tables(self, Answer* answer) except -1:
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

    cdef bint take_from_loans(self, Answer* answer) except -1:
        """Plan from what has been read ahead. False if the index must be asked for more."""
        cdef Loans loans = (<Source>self.sources[answer.place.shard]).loans
        cdef const LentSpan* lent = find_lent(loans, answer.place.queue, answer.next_offset)
        cdef Span span
        cdef bint has_room = (
            self.size + min(answer.max_bytes, self.max_bytes // 2) <= self.max_bytes
        )
        # Cut short, a partition would leave the rest of its loan unread until its next turn.
        if lent != NULL and answer.size == 0 and self.size > 0 and not has_room:
            self.full, self.is_open = True, False
            self.rotate(answer)
            return True
        while lent != NULL:
            span = lent.span
            if not self.take_span(answer, &span):
                return True
            lent = find_lent(loans, answer.place.queue, answer.next_offset)
            # The index would most likely give a span that doesn't fit.
            if lent == NULL and answer.size and answer.size + span.size > answer.max_bytes:
                self.limited, self.is_open = True, False
                return True
        return False

    def take(self, entries):
        cdef View view = View(entries)
        cdef size_t index
        for index in range(view.size // sizeof(Span)):
            if not self.is_open:
                break
            self.indexed_spans += 1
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
        # Spans are joined when their table is stored, so this one may hold the last part again.
        if answer.part_count and span.base_offset < answer.next_offset:
            self.limited = True
            return False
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
        part.memory = -1
        if piece is None:
            part.slice = -1
            self.copy_room -= span.size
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

    cdef View memory_of(self, Part* part):
        return self.memories[part.memory]

    cdef Py_ssize_t hold(self, View memory) except -1:
        """Returns its number, for the parts that lie in it."""
        self.memories.append(memory)
        return len(self.memories) - 1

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

    cdef bytes batches_of(self, Answer* answer):
        cdef Part* parts = <Part*>row_at(self.parts, answer.first_part)
        cdef size_t index, size = 0
        for index in range(answer.part_count):
            size += parts[index].span.size
        cdef bytes batches = PyBytes_FromStringAndSize(NULL, size)
        cdef char* out = batches
        cdef View memory
        for index in range(answer.part_count):
            memory, size = self.memory_of(parts + index), parts[index].span.size
            memcpy(out, memory.data + parts[index].start, size)
            out += size
        return batches
