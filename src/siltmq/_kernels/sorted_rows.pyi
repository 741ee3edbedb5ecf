from typing import final

@final
class Walk:
    """A pass over rows in key order, in steps of a bounded size.

    It meets once each row that is there throughout, and may meet those that come or go meanwhile.
    """

    @property
    def done(self) -> bool: ...
