"""Gives a cluster's node the real etcd and the real network. A single node loads neither."""

import socket
from collections.abc import Callable
from typing import TYPE_CHECKING

from siltmq.cluster.tcp import TcpNetwork, TcpWire
from siltmq.config import Settings
from siltmq.errors import StartupError

if TYPE_CHECKING:
    from siltmq.broker.clustered.member import Member, Surroundings


def surroundings_of(settings: Settings, host: str | None, port: int) -> "Surroundings":
    if host is None:
        raise StartupError("a node that listens on every address needs --advertise HOST:PORT")
    try:
        from siltmq.broker.clustered.member import Surroundings
        from siltmq.cluster.etcd import open_store
    except ImportError as error:
        raise StartupError(f"--etcd needs {error.name}; install siltmq[cluster]") from None
    return Surroundings(open_store(settings), TcpNetwork(), host, port)


def adopter_for(member: "Member") -> Callable[[socket.socket], None]:
    return lambda sock: member.accept(TcpWire(sock))
