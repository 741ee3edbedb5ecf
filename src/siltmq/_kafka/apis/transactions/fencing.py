"""Gives a transactional request's refusal a code that its version knows."""

from siltmq._errors import ErrorCode, RefusedError


def code_for(refusal: RefusedError, *, knows_fenced: bool) -> ErrorCode:
    if refusal.code == ErrorCode.PRODUCER_FENCED and not knows_fenced:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return refusal.code
