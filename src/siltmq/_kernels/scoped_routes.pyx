"""The route table as one client has it for one operation: by its own names, and with its rights."""

cimport cython

from .route cimport Route

from .route import FORBIDDEN


cdef inline bint is_ordinary(str name):
    """Any other may be spelled differently when qualified, or be the broker's own topic."""
    return len(name) > 0 and name[0] != "@" and name[0] != "_"


@cython.final
cdef class ScopedRoutes:
    def __cinit__(self, table, str prefix not None, rules, allows_all, judge, size_t max_remembered):
        self.table, self.prefix, self.rules = table, prefix, rules
        self.allows_all, self.judge = allows_all, judge
        self.max_remembered = max_remembered
        self.allowed = {}

    cdef int refresh(self) except -1:
        version = self.rules.generation
        if version is not self.version and version != self.version:
            self.allowed.clear()
            self.is_free = self.allows_all()
            self.version = version
        return 0

    cdef str resolve(self, str name):
        if self.is_free and is_ordinary(name):
            return self.prefix + name if self.prefix else name
        cdef str qualified = self.allowed.get(name)
        if qualified is None and (qualified := self.judge(name)) is not None:
            route = self.table.get(qualified)
            if route is not None:
                if <size_t>len(self.allowed) >= self.max_remembered:
                    self.allowed.clear()
                self.allowed[name] = qualified = (<Route?>route).name
        return qualified

    cdef list resolve_all(self, list names):
        """None stands for each that is denied."""
        self.refresh()
        return [self.resolve(<str>name) for name in names]

    def qualified(self, str name not None):
        self.refresh()
        return self.resolve(name)

    def get(self, str name not None):
        self.refresh()
        cdef str qualified = self.resolve(name)
        return FORBIDDEN if qualified is None else self.table.get(qualified)

    def with_id(self, bytes topic_id not None):
        cdef Route route = self.table.with_id(topic_id)
        if route is None:
            return None
        if not route.name.startswith(self.prefix) if self.prefix else route.name.startswith("@"):
            return None
        self.refresh()
        if self.is_free and self.prefix:
            return route
        return FORBIDDEN if self.resolve(route.name[len(self.prefix):]) is None else route
