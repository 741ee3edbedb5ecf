"""A shard's spans that lie in the memory of a read, where plans find them without the index."""

cimport cython


@cython.final
cdef class Loans:
    pass


@cython.final
cdef class Loan:
    def __cinit__(self, Loans loans not None, memory, lender):
        self.memory, self.lender, self.keys = View(memory), lender, Vector(sizeof(Key))
        if loans.spans is None:
            loans.spans, loans.by_number = Table(sizeof(LentSpan)), {}
        self.loans, self.number = loans, loans.next_number
        loans.by_number[self.number] = self
        loans.next_number += 1

    cdef int add(self, const Span* span, size_t start) except -1:
        cdef LentSpan* lent = <LentSpan*>self.loans.spans.insert(span.queue, span.base_offset)
        if lent.span.size == 0 or lent.loan != self.number:
            self.size += span.size
        lent.span, lent.loan, lent.start = span[0], self.number, start
        (<Key*>self.keys.add())[0] = lent.key
        return 0

    def withdraw(self):
        cdef Loans loans = self.loans
        cdef const LentSpan* lent
        cdef Key* key
        if loans is None:
            return
        for key in (<Key*>self.keys.data)[:self.keys.count]:
            lent = find_lent(loans, key.major, key.minor)
            if lent != NULL and lent.loan == self.number:
                loans.spans.remove(<void*>lent)
        del loans.by_number[self.number]
        if not loans.by_number:
            loans.spans = loans.by_number = None
        self.loans = self.memory = self.lender = None
