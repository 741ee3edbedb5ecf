import pytest

from siltmq._errors import DamageError, ErrorCode, RefusedError, reason_for_client


@pytest.mark.parametrize(
    ("error", "is_told"),
    [
        (DamageError("/srv/data/shard-2/7.log is damaged"), False),
        (RefusedError(ErrorCode.CORRUPT_MESSAGE, "/srv/data/shard-2/7.log is damaged"), False),
        (RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "cannot read s3://cold/7 for now"), False),
        (RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "the disk is full"), True),
        (RefusedError(ErrorCode.INVALID_TOPIC_EXCEPTION, "'a/b' is no topic's name"), True),
    ],
)
def test_a_client_is_told_why_but_not_where(error, is_told):
    reason = reason_for_client(error)
    assert reason == str(error) if is_told else "/" not in reason
