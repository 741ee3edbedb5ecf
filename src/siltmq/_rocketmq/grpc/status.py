"""RocketMQ's statuses, which travel inside a response that gRPC calls a success."""

from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._records.filters import FilterError
from siltmq._rocketmq.grpc.messages.enums import Code
from siltmq._rocketmq.grpc.messages.parts import Status

OK = Status(code=Code.OK, message="OK")

_MAX_REASON_CHARACTERS = 1000
_REFUSALS = {
    Code.HA_NOT_AVAILABLE: (
        ErrorCode.LEADER_NOT_AVAILABLE,
        ErrorCode.NOT_LEADER_OR_FOLLOWER,
        ErrorCode.REPLICA_NOT_AVAILABLE,
        ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode.COORDINATOR_NOT_AVAILABLE,
        ErrorCode.NOT_COORDINATOR,
        ErrorCode.NOT_CONTROLLER,
        ErrorCode.NOT_ENOUGH_REPLICAS,
        ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ),
    Code.PROXY_TIMEOUT: (ErrorCode.REQUEST_TIMED_OUT,),
    Code.INTERNAL_SERVER_ERROR: (
        ErrorCode.UNKNOWN_SERVER_ERROR,
        ErrorCode.KAFKA_STORAGE_ERROR,
        ErrorCode.CORRUPT_MESSAGE,
    ),
    Code.TOPIC_NOT_FOUND: (ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, ErrorCode.UNKNOWN_TOPIC_ID),
    Code.ILLEGAL_TOPIC: (ErrorCode.INVALID_TOPIC_EXCEPTION,),
    Code.ILLEGAL_CONSUMER_GROUP: (ErrorCode.INVALID_GROUP_ID, ErrorCode.GROUP_ID_NOT_FOUND),
    Code.MESSAGE_BODY_TOO_LARGE: (ErrorCode.MESSAGE_TOO_LARGE,),
    Code.INVALID_RECEIPT_HANDLE: (ErrorCode.INVALID_RECORD_STATE,),
    Code.NOT_FOUND: (ErrorCode.RESOURCE_NOT_FOUND,),
    Code.PRECONDITION_FAILED: (ErrorCode.INVALID_TXN_STATE,),
    Code.UNAUTHORIZED: (ErrorCode.SASL_AUTHENTICATION_FAILED,),
    Code.FORBIDDEN: (
        ErrorCode.POLICY_VIOLATION,
        ErrorCode.TOPIC_AUTHORIZATION_FAILED,
        ErrorCode.GROUP_AUTHORIZATION_FAILED,
        ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
        ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ),
    Code.TOO_MANY_REQUESTS: (ErrorCode.THROTTLING_QUOTA_EXCEEDED,),
}
_BY_ERROR = {error: code for code, errors in _REFUSALS.items() for error in errors}


class StatusError(Exception):
    """A refusal that only this protocol has."""

    def __init__(self, code: Code, why: str) -> None:
        super().__init__(why)
        self.code = code


def status_of(error: StatusError | RefusedError | None) -> Status:
    if error is None:
        return OK
    if isinstance(error, StatusError):
        code = error.code
    elif isinstance(error, FilterError):
        code = Code.ILLEGAL_FILTER_EXPRESSION
    else:
        code = _BY_ERROR.get(error.code, Code.BAD_REQUEST)
    why = reason_for_client(error)[:_MAX_REASON_CHARACTERS].encode(errors="replace").decode()
    return Status(code=code, message=why)


def overall(statuses: list[Status]) -> Status:
    """Of a response that has one for each entry."""
    if len({each.code for each in statuses}) > 1:
        return Status(code=Code.MULTIPLE_RESULTS, message="see each entry")
    return statuses[0]
