"""RocketMQ's 5.x protocol, which is gRPC. It needs the extra `rocketmq`."""

from siltmq._rocketmq.grpc.listener import GrpcListener

__all__ = ["GrpcListener"]
