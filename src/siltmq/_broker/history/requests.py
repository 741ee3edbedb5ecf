"""Where the time of requests goes. The front ends note it here, by the protocol's own names."""

from collections import defaultdict

from siltmq._histogram import BOUNDS_S
from siltmq._kernels.stopwatch import PhaseTimes

_CLASSIC_SENDS = "SEND_MESSAGE", "SEND_MESSAGE_V2", "SEND_BATCH_MESSAGE"


class Requests:
    def __init__(self) -> None:
        self.kafka: dict[str, PhaseTimes] = defaultdict(_new_times)
        self.rocketmq: dict[str, PhaseTimes] = defaultdict(_new_times)
        self.rocketmq_grpc: dict[str, PhaseTimes] = defaultdict(_new_times)
        self.http_sends = _new_times()

    def producing(self) -> list[PhaseTimes]:
        """Those of all protocols that store a producer's messages."""
        found = [
            self.kafka.get("Produce"),
            *map(self.rocketmq.get, _CLASSIC_SENDS),
            self.rocketmq_grpc.get("SendMessage"),
            self.http_sends,
        ]
        return list(filter(None, found))


def _new_times() -> PhaseTimes:
    return PhaseTimes(BOUNDS_S)
