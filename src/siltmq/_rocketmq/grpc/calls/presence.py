"""Heartbeat and NotifyClientTermination."""

from siltmq._rocketmq.grpc.messages.service import (
    HeartbeatRequest,
    NotifyClientTerminationRequest,
    StatusResponse,
)
from siltmq._rocketmq.grpc.peer import Call
from siltmq._rocketmq.grpc.status import OK


async def heartbeat(call: Call, request: HeartbeatRequest) -> StatusResponse:
    """Like any other call, it has shown that the client lives."""
    return StatusResponse(status=OK)


async def terminate(call: Call, request: NotifyClientTerminationRequest) -> StatusResponse:
    """Its long polls would take messages that it never reads."""
    for poll in call.client.polls:
        if not poll.expired():
            poll.reschedule(0)
    await call.client.tenure.release()
    return StatusResponse(status=OK)
