cimport cython


@cython.final
cdef class ScopedRoutes:
    cdef object table, rules, allows_all, judge
    cdef str prefix
    cdef object version  # of the rules, when `is_free` and `allowed` were found
    cdef bint is_free
    cdef dict allowed  # clients' names, each with its qualified one
    cdef size_t max_remembered
    cdef object __weakref__

    cdef int refresh(self) except -1
    cdef str resolve(self, str name)
    cdef list resolve_all(self, list names)
