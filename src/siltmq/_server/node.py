"""One running broker: its parts, started in order and stopped in reverse."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from siltmq._broker.core import BrokerCore
from siltmq._clock import system_clock
from siltmq._config import Address, Settings
from siltmq._errors import StartupError
from siltmq._http.listener import HttpListener
from siltmq._kafka.listener import KafkaListener
from siltmq._server import clustering, sockets
from siltmq._server.rocketmq import RocketPorts
from siltmq._server.security import keeping_keyring, warn_if_exposed, warn_of_plain_etcd
from siltmq._storage.disk.local import LocalDisk
from siltmq._version import VERSION

if TYPE_CHECKING:
    from siltmq._broker.clustered.member import Surroundings
    from siltmq._tls.keyring import Keyring

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Endpoints:
    """Where a running broker listens."""

    kafka: Address
    http: Address | None
    rocketmq: Address | None
    rocketmq_grpc: Address | None
    failure: asyncio.Future[BaseException] = field(compare=False, repr=False)
    """Set if it can't go on."""


@asynccontextmanager
async def running_node(settings: Settings) -> AsyncIterator[Endpoints]:
    """Serves for the length of the block. Raises StartupError, and then holds nothing."""
    if settings.without_effect:
        log.info("These settings have no effect: %s", ", ".join(settings.without_effect))
    for sentence in settings.repeated:
        log.warning("%s", sentence)
    if settings.min_insync_replicas > 1 and not settings.etcd:
        log.warning("min.insync.replicas is above 1 on a single node, so acks=all writes will fail")
    async with AsyncExitStack() as stack:
        # Ports come first, so that a taken one fails before any file is made.
        kafka_socket = stack.enter_context(sockets.bind(settings.listen, "Kafka"))
        http_socket = settings.http and stack.enter_context(sockets.bind(settings.http, "HTTP"))
        rocket_ports = RocketPorts(settings, stack)

        disk = LocalDisk()
        stack.callback(disk.close)
        kafka_address = sockets.bound_address(kafka_socket, settings.listen)
        host, port = _advertised(kafka_address, settings.advertise)
        settings = rocket_ports.advertised_in(settings, host)
        keyring = await stack.enter_async_context(keeping_keyring(settings, host))
        surroundings = (
            clustering.surroundings_of(settings, host, port, keyring) if settings.etcd else None
        )
        core = await _open_core(settings, disk, surroundings, keyring)
        stack.push_async_callback(core.close)

        member = core.member
        kafka = KafkaListener(core, host, port, clustering.adopter_for(member) if member else None)
        # It is slow, so it comes before the port that tells scripts that all are ready.
        rocket_ports.prepare(core, kafka.budget)
        sockets.listen(kafka_socket, kafka_address, "Kafka")
        await kafka.start(kafka_socket)
        stack.push_async_callback(kafka.close)
        if member:
            stack.push_async_callback(member.cluster.hand_over)
            await core.join()
            kafka.serve_clients()
        warn_if_exposed(settings, kafka_socket, kafka_address, "read, write and delete every topic")
        warn_of_plain_etcd(settings)
        await rocket_ports.serve()
        core.history.start()

        http_address = None
        if settings.http and http_socket:
            http_address = sockets.bound_address(http_socket, settings.http)
            sockets.listen(http_socket, http_address, "HTTP")
            http = HttpListener(
                http_socket, core, kafka, rocket_ports.classic_listener, rocket_ports.grpc_listener
            )
            stack.push_async_callback(http.close)
            rights = "read, write and configure every topic" + (
                ", and move shards" if member else ""
            )
            warn_if_exposed(settings, http_socket, http_address, rights)

        endpoints = Endpoints(
            kafka_address,
            http_address,
            rocket_ports.classic,
            rocket_ports.grpc,
            member.cluster.expelled if member else asyncio.Future(),
        )
        _announce(endpoints, settings)
        yield endpoints


async def _open_core(
    settings: Settings,
    disk: LocalDisk,
    surroundings: "Surroundings | None",
    keyring: "Keyring | None",
) -> BrokerCore:
    try:
        return await BrokerCore.open(
            settings,
            disk,
            system_clock,
            random.Random(),
            surroundings=surroundings,
            keyring=keyring,
        )
    except OSError as error:
        place = error.filename or "the data directory"
        is_file = isinstance(error, FileExistsError | NotADirectoryError)
        why = "it is not a directory" if is_file else error.strerror
        raise StartupError(f"cannot use {place}: {why or error}") from error


def _advertised(bound: Address, advertise: Address | None) -> tuple[str | None, int]:
    """No host means that each client is told the address on which it arrived."""
    address = advertise or bound
    return None if address.is_wildcard else address.host, address.port or bound.port


def _announce(endpoints: Endpoints, settings: Settings) -> None:
    log.info(
        "siltmq %s is ready: Kafka on %s%s, HTTP %s, %s%s%sdata in %s",
        VERSION,
        endpoints.kafka,
        f" (advertised as {settings.advertise})" if settings.advertise else "",
        f"on {settings.http_scheme}://{endpoints.http}" if endpoints.http else "off",
        _clause("RocketMQ", endpoints.rocketmq, settings.rocketmq_advertise),
        _clause("RocketMQ gRPC", endpoints.rocketmq_grpc, settings.rocketmq_grpc_advertise),
        _tls_clause(settings),
        ", ".join(str(path.absolute()) for path in settings.log_dirs),
    )


def _clause(listener: str, address: Address | None, advertised: Address | None) -> str:
    if address is None:
        return ""
    told = "" if advertised == address else f" (advertised as {advertised})"
    return f"{listener} on {address}{told}, "


def _tls_clause(settings: Settings) -> str:
    if not settings.tls_cert_file:
        return ""
    return "with TLS or plaintext, " if settings.tls_allow_plaintext else "with TLS, "
