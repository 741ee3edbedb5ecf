"""Rewrites records in the layout in which RocketMQ's classic clients get them."""

from zlib_ng.zlib_ng import crc32

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp, strlen

from . cimport batch as b
from .growing cimport Growing
from .header_list cimport FEW_HEADERS, Header, HeaderList, has_prefix, list_headers, number_in
from .memory cimport View, load16, load64, store16, store32, store64
from .property_text cimport (
    is_text,
    put,
    put_escaped_name,
    put_escaped_value,
    put_hex,
    put_named,
    put_property,
    put_text,
    read_number,
)
from .record cimport Cursor, Field, Record, is_named, read_field, read_record

cdef enum:
    MAX_TOPIC_BYTES = 127
    MAX_ID_PREFIX_BYTES = 64
    # Of a key and headers. They may triple when they are escaped, and then still fit.
    SHORT_BYTES = 8192
    SCRATCH_BYTES = 3 * SHORT_BYTES + 32 * FEW_HEADERS + 512
    FIXED_BYTES = 75  # without the two hosts
    IPV4_HOST_BYTES = 8
    COMPRESSED = 0x01
    BORN_ON_IPV6 = 0x10
    STORED_ON_IPV6 = 0x20


cdef struct Facts:
    int64_t flag
    int64_t reconsume_times
    int64_t born_ms
    Field born_host
    bint has_born
    bint has_keys
    bint has_id
    bint has_host_property
    bint has_region


cdef inline Field field_of(bytes data):
    return Field(data, len(data))


cdef inline bytes bytes_of(Field field):
    return None if field.size < 0 else field.data[:field.size]


cdef inline uint8_t* put32(uint8_t* out, int64_t number) noexcept:
    store32(out, <int32_t>number)
    return out + 4


cdef inline uint8_t* put64(uint8_t* out, int64_t number) noexcept:
    store64(out, number)
    return out + 8


@cython.final
@cython.internal
cdef class Checksummer:
    """It shows a body to zlib-ng itself, since a memoryview costs more than the checksum."""

    cdef Field body

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, <void*>self.body.data, self.body.size, True, flags)

    cdef int64_t crc_of(self, Field body) except -1:
        self.body = body
        return crc32(self)


@cython.final
cdef class PullEncoder:
    cdef frozenset reserved, stored
    cdef bytes reserved_prefix, empty_body
    cdef object pack_born_host
    cdef int64_t max_body_bytes, max_headers, latest_ms

    def __cinit__(
        self,
        *,
        frozenset reserved not None,
        bytes reserved_prefix not None,
        frozenset stored not None,
        pack_born_host,
        bytes empty_body not None,
        max_body_bytes,
        max_headers,
        latest_ms,
    ):
        self.reserved, self.reserved_prefix, self.stored = reserved, reserved_prefix, stored
        self.pack_born_host, self.empty_body = pack_born_host, empty_body
        self.max_body_bytes, self.max_headers = max_body_bytes, max_headers
        self.latest_ms = latest_ms

    def encode(
        self,
        source,
        int64_t physical_base,
        int64_t period,
        batches,
        int64_t offset,
        int64_t max_count,
        size_t max_bytes,
    ):
        cdef View view = View(batches)
        cdef Writer writer = Writer.__new__(Writer, self, source, physical_base, period)
        cdef Growing out = writer.out
        cdef const uint8_t* batch = view.data
        cdef const uint8_t* end = batch + view.size
        cdef Cursor cursor
        cdef Record record
        cdef int64_t count = 0, own
        cdef size_t size
        out.reserve(min(view.size + 256 * min(<size_t>max_count, view.size // 8), max_bytes))
        while batch < end:
            size = b.batch_size(batch, end - batch)
            if not size or load16(batch + b.ATTRIBUTES) & b.CODEC_MASK:
                raise ValueError("not an uncompressed batch")
            cursor = Cursor(batch + b.BATCH_HEADER_BYTES, batch + size)
            while cursor.at < cursor.end and not b.is_marker(batch):
                if not read_record(&cursor, batch, &record):
                    raise ValueError("not a record")
                own = load64(batch + b.BASE_OFFSET) + record.offset_delta
                if own < offset:
                    continue
                if count == max_count or writer.headers_passed_on >= self.max_headers:
                    return out.lend(), count, own
                size, record.timestamp = out.size, b.time_of(batch, record.timestamp)
                writer.write(&record, own)
                if count and out.size > max_bytes:
                    out.size = size
                    return out.lend(), count, own
                count += 1
            offset = max(offset, load64(batch + b.BASE_OFFSET) + b.offset_count(batch))
            batch = cursor.end
        return out.lend(), count, offset


@cython.final
cdef class Writer:
    cdef PullEncoder rules
    cdef object source
    cdef Growing out
    cdef Checksummer checksummer
    cdef bytes topic, store_host, id_prefix, last_born_host, last_packed
    cdef int64_t queue_id, physical_base, period, headers_passed_on
    # Of the record at hand.
    cdef HeaderList headers
    cdef Facts facts

    def __cinit__(self, PullEncoder rules not None, source, physical_base, period):
        self.rules, self.source, self.out = rules, source, Growing.__new__(Growing)
        self.checksummer = Checksummer.__new__(Checksummer)
        self.topic, self.id_prefix = source.wire_topic.encode(), source.id_prefix.encode()
        self.queue_id, self.store_host = source.queue_id, source.store_host
        self.physical_base, self.period, self.last_born_host = physical_base, period, b""
        if period < 1 or len(self.id_prefix) > MAX_ID_PREFIX_BYTES:
            raise ValueError("bad source")

    cdef int write(self, const Record* record, int64_t offset) except -1:
        cdef uint8_t[SCRATCH_BYTES] scratch
        cdef uint8_t* properties = &scratch[0]
        cdef uint8_t* end = NULL
        cdef bytes born_host = None
        cdef Facts* facts = &self.facts
        cdef int64_t stored_ms = min(max(record.timestamp, 0), self.rules.latest_ms)
        if (
            record.header_count <= FEW_HEADERS
            and record.key.size + (record.headers.end - record.headers.at) <= SHORT_BYTES
            and record.value.size <= self.rules.max_body_bytes
            and len(self.topic) <= MAX_TOPIC_BYTES
        ):
            facts[0] = Facts(0, 0, stored_ms, Field(NULL, 0), False, False, False, False, False)
            list_headers(&self.headers, record.headers)
            self.read_delivery()
            end = self.put_properties(properties, record, offset)
        if end != NULL and facts.born_host.size:
            born_host = self.packed(facts.born_host)
            if born_host is None and not facts.has_host_property:
                end = put_named(end, b"__BORNHOST", facts.born_host)
        if end == NULL:
            return self.pass_on(record, offset)
        if not facts.has_region:
            end = put_text(end, b"MSG_REGION\x01DefaultRegion\x02")
        born_host = born_host or b"\0\0\0\0\0\0\0\0"
        return self.put_record(
            record.value, offset, stored_ms, born_host, Field(properties, end - properties)
        )

    cdef bytes packed(self, Field born_host):
        """Neighbours mostly have the same."""
        cdef bytes last = self.last_born_host
        if len(last) != born_host.size or memcmp(<char*>last, born_host.data, born_host.size):
            self.last_born_host = bytes_of(born_host)
            self.last_packed = self.rules.pack_born_host(self.last_born_host)
        return self.last_packed

    cdef int pass_on(self, const Record* record, int64_t offset) except -1:
        cdef Cursor cursor = record.headers
        cdef Field name, value
        cdef list headers = []
        while read_field(&cursor, &name) and read_field(&cursor, &value):
            if len(headers) > self.rules.max_headers:
                break
            headers.append((bytes_of(name), bytes_of(value)))
        self.headers_passed_on += len(headers)
        cdef tuple fields = (record.timestamp, bytes_of(record.key), bytes_of(record.value), headers)
        cdef View encoded = View(self.source.encode(offset, fields))
        return self.out.append(encoded.data, encoded.size)

    cdef void read_delivery(self) noexcept:
        cdef int64_t number = 0, latest_ms = self.rules.latest_ms
        cdef Header* origin = number_in(&self.headers, b"silt-origin-offset", INT64_MAX, &number)
        if origin == NULL:
            return
        cdef Header* due = number_in(&self.headers, b"silt-deliver-at", latest_ms, &number)
        cdef Header* sent = number_in(&self.headers, b"silt-sent-at", latest_ms, &number)
        if due != NULL and sent != NULL:
            origin.is_shown = due.is_shown = sent.is_shown = True
            self.facts.born_ms = number

    cdef bint read_born(self, Field value) noexcept:
        cdef const uint8_t* space = <const uint8_t*>memchr(value.data, c" ", value.size)
        cdef Field host = Field(NULL, 0)
        if space != NULL:
            host = Field(space + 1, value.data + value.size - space - 1)
            value.size = space - value.data
        if space != NULL and not host.size:
            return False
        if not read_number(value, 0, self.rules.latest_ms, &self.facts.born_ms):
            return False
        self.facts.born_host, self.facts.has_born = host, True
        return True

    cdef uint8_t* put_properties(
        self, uint8_t* out, const Record* record, int64_t offset
    ) except? NULL:
        """NULL if there is a user's property that is named like ours."""
        cdef Header* header
        cdef uint8_t* end
        cdef int index
        for index in range(self.headers.count):
            header, end = &self.headers.rows[index], NULL
            if header.is_shown:
                continue
            if has_prefix(header.name, b"silt-user-"):
                return NULL
            if header.is_last and is_text(header.name) and is_text(header.value):
                end = self.put_header(out, header.name, header.value)
            if end == NULL:
                end = put_escaped_name(out, header.name, header.rank)
                end = put_escaped_value(end, header.value)
            out = end
        if is_text(record.key):
            out = put_named(out, b"__SHARDINGKEY", record.key)
            if not (self.facts.has_born or self.facts.has_keys):
                out = put_named(out, b"KEYS", record.key)
        elif record.key.size >= 0:
            out = put_escaped_value(put_text(out, b"silt-raw.key"), record.key)
        if record.value.size < 0:
            out = put_escaped_value(put_text(out, b"silt-raw.value"), record.value)
        if not self.facts.has_id:
            out = put(put_text(out, b"UNIQ_KEY\x01"), field_of(self.id_prefix))
            out = put_text(put_hex(out, offset, 16), b"\x02")
        return out

    cdef uint8_t* put_header(self, uint8_t* out, Field name, Field value) except? NULL:
        """NULL if it has to be escaped."""
        cdef Facts* facts = &self.facts
        cdef int64_t* number
        if not has_prefix(name, b"silt-"):
            if has_prefix(name, self.rules.reserved_prefix):
                return NULL
            return NULL if bytes_of(name) in self.rules.reserved else put_property(out, name, value)
        if is_named(name, "silt-id"):
            facts.has_id = True
            return put_named(out, b"UNIQ_KEY", value)
        if is_named(name, "silt-keys"):
            facts.has_keys = True
            return put_named(out, b"KEYS", value)
        if is_named(name, "silt-tag"):
            return put_named(out, b"TAGS", value)
        if is_named(name, "silt-born"):
            return out if self.read_born(value) else NULL
        if is_named(name, "silt-flag") or is_named(name, "silt-retries"):
            number = &facts.flag if is_named(name, "silt-flag") else &facts.reconsume_times
            return out if read_number(value, INT32_MIN, INT32_MAX, number) and number[0] else NULL
        if has_prefix(name, b"silt-rmq-"):
            name = Field(name.data + strlen(b"silt-rmq-"), name.size - strlen(b"silt-rmq-"))
            if bytes_of(name) in self.rules.stored:
                facts.has_host_property |= is_named(name, "__BORNHOST")
                facts.has_region |= is_named(name, "MSG_REGION")
                return put_property(out, name, value)
        return NULL

    cdef int put_record(
        self, Field body, int64_t offset, int64_t stored_ms, bytes born_host, Field properties
    ) except -1:
        cdef int flags = BORN_ON_IPV6 * (len(born_host) > IPV4_HOST_BYTES)
        flags |= STORED_ON_IPV6 * (len(self.store_host) > IPV4_HOST_BYTES)
        if body.size <= 0:
            body, flags = field_of(self.rules.empty_body), flags | COMPRESSED
        cdef uint32_t crc = self.checksummer.crc_of(body)
        cdef size_t size = FIXED_BYTES + len(born_host) + len(self.store_host) + len(self.topic)
        size += body.size + properties.size
        cdef uint8_t* out = self.out.reserve(size)
        out = put32(put32(put32(out, size), 0xDAA320A7), crc & 0x7FFFFFFF)
        out = put32(put32(out, self.queue_id), self.facts.flag)
        out = put64(put64(out, offset), self.physical_base + offset % self.period)
        out = put(put64(put32(out, flags), self.facts.born_ms), field_of(born_host))
        out = put(put64(out, stored_ms), field_of(self.store_host))
        out = put64(put32(out, self.facts.reconsume_times), 0)
        out = put(put32(out, body.size), body)
        out[0] = len(self.topic)
        out = put(out + 1, field_of(self.topic))
        store16(out, properties.size)
        put(out + 2, properties)
        self.out.size += size
        return 0
