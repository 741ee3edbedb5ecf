"""Gives a cluster's node the real etcd and the real network. A single node loads neither."""

from typing import TYPE_CHECKING

from siltmq._cluster.links.tcp import TcpNetwork, wire_over
from siltmq._config import Settings
from siltmq._errors import StartupError
from siltmq._serving.encrypted import Adopter

if TYPE_CHECKING:
    from siltmq._broker.clustered.member import ClusterMember, Surroundings
    from siltmq._tls.keyring import Keyring


def surroundings_of(
    settings: Settings, host: str | None, port: int, keyring: "Keyring | None"
) -> "Surroundings":
    if host is None:
        raise StartupError("a node that listens on every address needs --advertise HOST:PORT")
    try:
        from siltmq._broker.clustered.member import Surroundings
        from siltmq._cluster.etcd import open_store
    except ImportError as error:
        raise StartupError(f"--etcd needs {error.name}; install siltmq[cluster]") from None
    return Surroundings(open_store(settings), TcpNetwork(keyring), host, port)


def adopter_for(member: "ClusterMember") -> Adopter:
    return lambda sock, cipher: member.accept(wire_over(sock, cipher))
