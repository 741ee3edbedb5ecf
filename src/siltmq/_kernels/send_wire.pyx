"""RocketMQ's plain sends: those that arrive together become one batch for each queue."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from . cimport batch as b
from . cimport remoting_header as h
from .memory cimport Table, Vector, View, load32, row_at, store16, store32, store64
from .record cimport MAX_VARLONG_BYTES, Cursor, Field, is_named, write_varlong
from .remoting_replies cimport Receipt, put_stored
from .remoting_signature cimport signed_content
from .route cimport Place, Route, place_of
from .send_properties cimport Properties, put_field, put_headers, put_varint, read_properties
from .writes cimport Write, Writes

cdef enum:
    IS_RESPONSE = 1
    IS_ONE_WAY = 2
    COMPRESSED = 1
    INNER_HEAD_BYTES = 16  # of a message in a batch, whose last four are its flag
    MAX_RECORD_FRAMING_BYTES = 17


cdef struct Request:
    int32_t opaque, queue_id
    bint is_binary, is_one_way
    uint32_t batch, first, count  # its records in that batch


cdef struct Message:
    Field body
    size_t key_start, headers_start, end  # in `parts`
    size_t size  # of its record, without the length
    uint32_t batch, index


cdef struct Batch:
    uint32_t topic, count
    int32_t partition
    bint has_keyless
    size_t size, start, filled


cdef struct OpenBatch:
    uint64_t queue
    int64_t unused
    size_t number  # counted from 1


@cython.final
cdef class SendReader:
    cdef bytes born_host, host_hex
    cdef dict reserved
    cdef int version
    cdef int64_t max_frame_bytes, max_header_bytes, max_properties_bytes, max_born_ms
    cdef size_t max_messages, merged_bytes, max_inflated_bytes

    def __cinit__(self, str born_host, bytes store_host, dict reserved, int version, limits):
        self.born_host, self.host_hex = born_host.encode(), store_host.hex().upper().encode()
        self.reserved, self.version = reserved, version
        self.max_frame_bytes, self.max_header_bytes, self.max_properties_bytes = limits[:3]
        self.max_born_ms, self.max_messages, self.merged_bytes, self.max_inflated_bytes = limits[3:]

    def read(self, data, int64_t now_ms, admit, locate, inflate):
        cdef View view = View.__new__(View, data)
        cdef Cursor unread = Cursor(view.data, view.data + view.size)
        cdef h.Header header
        cdef Field body
        if not self.read_frame(unread, &header, &body):
            return None
        cdef Field access_key = header.slots[<int>h.ACCESS_KEY]
        if (verify := admit(bytes_of(access_key))) is False:
            return None
        cdef Sends sends = Sends.__new__(Sends, self, header.code)
        cdef Gathering gathering = Gathering.__new__(Gathering, sends, locate, inflate)
        gathering.verify = verify
        while header.code == sends.code and gathering.add(&header, body):
            unread.at = body.data + body.size
            if not self.read_frame(unread, &header, &body):
                break
            if not same(header.slots[<int>h.ACCESS_KEY], access_key):
                break
        if not sends.requests.count:
            return None
        sends.size, sends.writes = unread.at - view.data, gathering.build(now_ms)
        return sends

    cdef bint read_frame(self, Cursor unread, h.Header* header, Field* body) except -1:
        if not h.read_frame(unread, h.SENDS, self.max_header_bytes, header, body):
            return False
        return body.data + body.size - unread.at - 4 <= self.max_frame_bytes


@cython.final
cdef class Sends:
    cdef SendReader reader
    cdef Vector requests
    cdef readonly int code
    cdef readonly size_t size
    cdef readonly Writes writes

    def __cinit__(self, SendReader reader not None, int code):
        self.reader, self.code = reader, code
        self.requests = Vector.__new__(Vector, sizeof(Request))

    def __len__(self):
        return self.requests.count

    def answer(self):
        cdef Vector out = Vector.__new__(Vector, 1)
        cdef list refused = []
        cdef Request* asked
        cdef const Write* write
        cdef Receipt receipt
        cdef size_t index
        for index in range(self.requests.count):
            asked = <Request*>row_at(self.requests, index)
            write = self.writes.row(asked.batch)
            if write.error:
                refused.append((asked.batch, asked.opaque, asked.is_binary, asked.is_one_way))
            elif not asked.is_one_way:
                receipt = Receipt(asked.opaque, asked.queue_id, write.place.queue, asked.count, 0)
                receipt.offset = write.base_offset + asked.first
                put_stored(out, &receipt, asked.is_binary, self.reader.host_hex, self.reader.version)
        return out.to_bytes(), refused


@cython.final
@cython.internal
cdef class Gathering:
    """It points into the frames, so it lasts only as long as one `read`."""

    cdef Sends sends
    cdef SendReader reader
    cdef Vector messages, batches, parts, unescaped
    cdef Table open_batches
    cdef object verify, locate, partition_of, inflate
    cdef dict known
    cdef list names, bodies
    cdef size_t inflated_bytes
    cdef Route route
    cdef uint32_t topic
    cdef Field last_topic, last_broker
    cdef bint has_keyless

    def __cinit__(self, Sends sends not None, locate, inflate):
        self.sends, self.reader, self.locate = sends, sends.reader, locate
        self.messages = Vector.__new__(Vector, sizeof(Message))
        self.batches = Vector.__new__(Vector, sizeof(Batch))
        self.parts, self.unescaped = Vector.__new__(Vector, 1), Vector.__new__(Vector, 1)
        self.open_batches = Table.__new__(Table, sizeof(OpenBatch))
        self.known, self.names, self.bodies, self.inflate = {}, [], [], inflate

    cdef bint add(self, h.Header* header, Field body) except -1:
        cdef Field* slots = header.slots
        cdef int64_t queue_id, system_flag, born_ms, flag, retries, partition
        cdef size_t first = self.messages.count
        cdef bint is_batch = is_named(slots[<int>h.IS_BATCH], "true")
        if header.flag & IS_RESPONSE or not (
            slots[<int>h.QUEUE].size
            and h.read_number(slots[<int>h.QUEUE], 0, INT32_MAX, &queue_id)
            and h.read_number(slots[<int>h.SYSTEM_FLAG], 0, INT32_MAX, &system_flag)
            and h.read_number(slots[<int>h.BORN], 0, self.reader.max_born_ms, &born_ms)
            and h.read_number(slots[<int>h.FLAG], INT32_MIN, INT32_MAX, &flag)
            and h.read_number(slots[<int>h.RETRIES], INT32_MIN, INT32_MAX, &retries)
            and (is_batch or slots[<int>h.IS_BATCH].size in (0, len("false")))
            and self.find_topic(slots[<int>h.TOPIC], slots[<int>h.BROKER])
        ):
            return False
        partition = queue_id if self.partition_of is None else self.partition_of(queue_id)
        cdef Field properties = slots[<int>h.PROPERTIES]
        if header.is_escaped:
            self.unescaped.count = 0
            properties.size = h.unescape(properties, <uint8_t*>self.unescaped.extend(properties.size))
            properties.data = self.unescaped.data
        if properties.size < 0 or place_of(self.route, partition) == NULL:
            return False
        if self.verify is not True and not self.verify(
            signed_content(header, properties, body), bytes_of(header.slots[<int>h.SIGNATURE])
        ):
            return False
        if system_flag & COMPRESSED and not self.inflate_body(&body, system_flag):
            return False
        self.has_keyless = False
        if not (
            self.add_inner(body, retries, born_ms)
            if is_batch or header.code == h.SEND_BATCH
            else self.add_message(body, properties, flag, retries, born_ms)
        ):
            self.messages.count = first
            return False
        cdef Request* request = <Request*>self.sends.requests.add()
        request.opaque, request.queue_id = header.opaque, queue_id
        request.is_binary, request.is_one_way = not header.is_escaped, header.flag & IS_ONE_WAY != 0
        self.assign(request, first, partition)
        return True

    cdef bint inflate_body(self, Field* body, int64_t system_flag) except -1:
        if self.inflated_bytes >= self.reader.max_inflated_bytes:
            return False
        cdef bytes inflated = self.inflate(bytes_of(body[0]), system_flag)
        if inflated is None:
            return False
        self.bodies.append(inflated)
        self.inflated_bytes += len(inflated)
        body[0] = Field(<const uint8_t*>PyBytes_AS_STRING(inflated), len(inflated))
        return True

    cdef bint find_topic(self, Field topic, Field broker) except -1:
        if self.route is None or not (same(topic, self.last_topic) and same(broker, self.last_broker)):
            key = bytes_of(topic), bytes_of(broker)
            if (found := self.known.get(key)) is None:
                if (located := self.locate(*key)) is None:
                    return False
                found = self.known[key] = (len(self.names), *located)
                self.names.append(located[0].name)
            self.topic, self.route, self.partition_of = found
            self.last_topic, self.last_broker = topic, broker
        return True

    cdef bint add_inner(self, Field batch, int64_t retries, int64_t born_ms) except -1:
        cdef Cursor cursor = Cursor(batch.data, batch.data + batch.size)
        cdef Field body, properties
        cdef int32_t flag
        cdef size_t _count
        for _count in range(self.reader.max_messages):
            if cursor.end - cursor.at < INNER_HEAD_BYTES:
                return False
            cursor.at += INNER_HEAD_BYTES
            flag = load32(cursor.at - 4)
            if not (h.take_sized(&cursor, 4, &body) and h.take_sized(&cursor, 2, &properties)):
                return False
            if not self.add_message(body, properties, flag, retries, born_ms):
                return False
            if cursor.at == cursor.end:
                return True
        return False

    cdef bint add_message(
        self, Field body, Field text, int64_t flag, int64_t retries, int64_t born_ms
    ) except -1:
        cdef Properties found
        if text.size > self.reader.max_properties_bytes:
            return False
        if not read_properties(text, self.reader.reserved, &found):
            return False
        cdef Message* message = <Message*>self.messages.extend(1)
        message.body, message.key_start = body, self.parts.count
        if found.key.size:
            put_field(self.parts, found.key)
        else:
            put_varint(self.parts, -1)
            self.has_keyless = True
        put_varint(self.parts, body.size)
        message.headers_start = self.parts.count
        put_headers(self.parts, &found, flag, retries, born_ms, self.reader.born_host)
        message.end = self.parts.count
        message.size = body.size + message.end - message.key_start
        return True

    cdef int assign(self, Request* request, size_t first, int32_t partition) except -1:
        """Requests share a batch only if none could be refused for another's size or missing key."""
        cdef Message* messages = <Message*>self.messages.data
        cdef uint32_t queue = place_of(self.route, partition).queue
        cdef OpenBatch* opened = <OpenBatch*>self.open_batches.insert(queue, 0)
        cdef Batch* batch = <Batch*>row_at(self.batches, opened.number - 1) if opened.number else NULL
        cdef size_t index, size = 0
        cdef uint8_t spare[MAX_VARLONG_BYTES]
        for index in range(first, self.messages.count):
            size += messages[index].size + MAX_RECORD_FRAMING_BYTES
        if (
            batch == NULL
            or batch.has_keyless != self.has_keyless
            or batch.size + size > min(self.reader.merged_bytes, self.route.max_batch_bytes // 2)
        ):
            batch = <Batch*>self.batches.add()
            batch.topic, batch.partition, batch.size = self.topic, partition, b.BATCH_HEADER_BYTES
            batch.has_keyless, opened.number = self.has_keyless, self.batches.count
        request.batch, request.first = opened.number - 1, batch.count
        request.count = self.messages.count - first
        for index in range(first, self.messages.count):
            messages[index].batch, messages[index].index = request.batch, batch.count
            messages[index].size += 2 + write_varlong(spare, batch.count)
            batch.size += write_varlong(spare, messages[index].size) + messages[index].size
            batch.count += 1
        return 0

    cdef Writes build(self, int64_t now_ms):
        cdef Batch* batches = <Batch*>self.batches.data
        cdef Message* message
        cdef Write* write
        cdef size_t index, size = 0
        for index in range(self.batches.count):
            batches[index].start, batches[index].filled = size, size + b.BATCH_HEADER_BYTES
            size += batches[index].size
        cdef bytes source = PyBytes_FromStringAndSize(NULL, size)
        cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(source)
        for index in range(self.messages.count):
            message = <Message*>row_at(self.messages, index)
            batches[message.batch].filled += write_record(
                out + batches[message.batch].filled, message, self.parts.data
            )
        cdef Writes writes = Writes.__new__(Writes, source)
        writes.topics = self.names
        for index in range(self.batches.count):
            finish_batch(out + batches[index].start, batches + index, now_ms)
            write = <Write*>writes.rows.add()
            write.topic, write.partition = batches[index].topic, batches[index].partition
            write.start, write.size = batches[index].start, batches[index].size
        return writes


cdef inline bint same(Field one, Field other) noexcept:
    return one.size == other.size and (not one.size or memcmp(one.data, other.data, one.size) == 0)


cdef inline bytes bytes_of(Field field):
    return field.data[:field.size] if field.size else b""


cdef inline size_t write_record(uint8_t* out, const Message* message, const uint8_t* parts) noexcept:
    cdef uint8_t* at = out + write_varlong(out, message.size)
    store16(at, 0)  # its attributes, and its time from the batch's
    at += 2 + write_varlong(at + 2, message.index)
    memcpy(at, parts + message.key_start, message.headers_start - message.key_start)
    at += message.headers_start - message.key_start
    memcpy(at, message.body.data, message.body.size)
    at += message.body.size
    memcpy(at, parts + message.headers_start, message.end - message.headers_start)
    return at - out + message.end - message.headers_start


cdef inline void finish_batch(uint8_t* out, const Batch* batch, int64_t now_ms) noexcept:
    memset(out, 0xFF, b.BATCH_HEADER_BYTES)  # no epoch, producer or sequence
    store64(out + b.BASE_OFFSET, 0)
    out[b.MAGIC] = 2
    store16(out + b.ATTRIBUTES, 0)
    store32(out + b.LAST_OFFSET_DELTA, batch.count - 1)
    store64(out + b.BASE_TIMESTAMP, now_ms)
    store64(out + b.MAX_TIMESTAMP, now_ms)
    store32(out + b.RECORD_COUNT, batch.count)
    b.seal(out, batch.size)
