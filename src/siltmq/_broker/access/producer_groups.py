"""A half message has its producer group asked about it, so sending one needs Write on that."""

from collections.abc import Iterable

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._errors import ErrorCode
from siltmq._kernels.half_groups import half_groups
from siltmq._kernels.writes import Writes
from siltmq._records.batch import HasContent

HALF_GROUP_HEADER = b"silt-half-group"
_RIGHT = Operation.WRITE, Resource.TRANSACTIONAL_ID


def require_producer_groups(caller: Caller, records: Iterable[HasContent]) -> None:
    """Raises RefusedError."""
    headers = (header for record in records for header in record.headers)
    for group in {value for name, value in headers if name == HALF_GROUP_HEADER and value}:
        caller.require(*_RIGHT, group.decode(errors="replace"))


def refuse_denied_producer_groups(caller: Caller, writes: Writes) -> None:
    """Its batches have been validated."""
    if not caller.may_all(*_RIGHT):
        for group, indexes in half_groups(writes).items():
            if not caller.allows(*_RIGHT, group.decode(errors="replace")):
                for index in indexes:
                    writes.refuse_batch(index, ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
