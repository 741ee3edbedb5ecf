"""Each queue's topic and policy, kept by ranges of queue ids."""

cimport cython
from libc.string cimport memmove

from .memory cimport row_at


@cython.final
cdef class Policies:
    def __cinit__(self, unknown):
        self.ranges = Vector(sizeof(Range))
        self.rules = Vector(sizeof(Rule))
        self.aliases = Table(sizeof(Alias))
        self.policies = []
        self.rule_numbers = {}
        self.unknown = Range(0, 0, 0, self.number_of(unknown))

    cdef uint32_t number_of(self, object policy) except? 0:
        cdef Rule rule
        number = self.rule_numbers.get(policy)
        if number is None:
            rule = {**policy._asdict(), "group": policy.group}
            (<Rule*>self.rules.add())[0] = rule
            number = self.rule_numbers[policy] = len(self.policies)
            self.policies.append(policy)
            self.limits_sizes |= rule.retention_bytes >= 0
        return number

    cdef size_t count_up_to(self, uint64_t queue) noexcept:
        """How many ranges start at or before this queue."""
        cdef Range* ranges = <Range*>self.ranges.data
        cdef size_t low = 0, high = self.ranges.count, middle
        while low < high:
            middle = (low + high) // 2
            if ranges[middle].first_queue <= queue:
                low = middle + 1
            else:
                high = middle
        return low

    cdef const Range* range_of(self, uint64_t queue) noexcept:
        cdef Range* ranges = <Range*>self.ranges.data
        cdef size_t index
        # Most callers walk the queues in order.
        for index in range(self.last_found, min(self.last_found + 2, self.ranges.count)):
            if ranges[index].first_queue <= queue < ranges[index].end_queue:
                self.last_found = index
                return ranges + index
        index = self.count_up_to(queue)
        if index == 0 or queue >= ranges[index - 1].end_queue:
            return &self.unknown
        self.last_found = index - 1
        return ranges + index - 1

    cdef const Rule* rule_of(self, uint64_t queue) noexcept:
        return <Rule*>row_at(self.rules, self.range_of(queue).rule)

    cdef uint32_t source_of(self, uint32_t queue) noexcept:
        """The queue that holds this one's messages, which is itself unless it is a view's."""
        if self.aliases.rows.count == 0:
            return queue
        cdef Alias* alias = <Alias*>self.aliases.find(self.range_of(queue).first_queue, 0)
        return alias.source_queue + (queue - alias.first_queue) if alias else queue

    def alias(self, uint64_t first_queue, uint64_t source_queue):
        (<Alias*>self.aliases.insert(first_queue, 0)).source_queue = source_queue

    def assign(self, uint64_t first_queue, uint64_t count, uint32_t topic, policy):
        cdef Range given = Range(first_queue, first_queue + count, topic, self.number_of(policy))
        cdef size_t index = self.count_up_to(first_queue)
        cdef Range* place
        if index and (<Range*>self.ranges.data)[index - 1].first_queue == first_queue:
            place = <Range*>self.ranges.data + index - 1
            self.changes += place.rule != given.rule
        else:
            self.ranges.add()
            place = <Range*>self.ranges.data + index
            memmove(place + 1, place, (self.ranges.count - 1 - index) * sizeof(Range))
        place[0] = given

    def forget(self, uint64_t first_queue):
        cdef size_t index = self.count_up_to(first_queue), kept = 0
        cdef Range* ranges = <Range*>self.ranges.data
        if not index or ranges[index - 1].first_queue != first_queue:
            return
        cdef void* alias = self.aliases.find(first_queue, 0)
        if alias:
            self.aliases.remove(alias)
        # Closing each gap at once would move a million ranges for every deleted topic.
        ranges[index - 1].end_queue = first_queue
        self.emptied += 1
        self.changes += 1
        if 4 * self.emptied > self.ranges.count:
            for index in range(self.ranges.count):
                if ranges[index].end_queue > ranges[index].first_queue:
                    ranges[kept] = ranges[index]
                    kept += 1
            self.ranges.count = kept
            self.emptied = 0

    def policy_of(self, uint64_t queue):
        return self.policies[self.range_of(queue).rule]

    def topic_of(self, uint64_t queue):
        return self.range_of(queue).topic
