"""What the connections of one listener share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from siltmq._broker.core import BrokerCore
from siltmq._kafka.fetch_sessions import FetchSessions
from siltmq._kafka.share.sessions import ShareSessions
from siltmq._kernels.stopwatch import PhaseTimes
from siltmq._serving.budget import Budget
from siltmq._serving.encrypted import Adopter
from siltmq._serving.inbox import ReceiveBuffers

if TYPE_CHECKING:
    from siltmq._kafka.connection import Connection


@dataclass(frozen=True)
class Commons:
    broker: BrokerCore
    advertised_host: str | None
    advertised_port: int
    budget: Budget
    buffers: ReceiveBuffers
    fetch_sessions: FetchSessions
    share_sessions: ShareSessions
    request_times: dict[str, PhaseTimes]
    """By API."""
    admit: Callable[[Connection, str], bool]
    let_in: Callable[[Connection], None]
    """Once it has logged in. Raises RefusedError."""
    forget: Callable[[Connection], None]
    adopt: Adopter | None
    """On a cluster, it takes the connections of other nodes."""
    may_serve: Callable[[Connection], bool]
    """Until then, a client waits."""
