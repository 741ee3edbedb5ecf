"""Keeps a link to every other node, takes theirs, and carries calls both ways."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from siltmq._cluster.links import handshake
from siltmq._cluster.links.handshake import NodeCredentials, StrangerError
from siltmq._cluster.links.link import Link, Receiver
from siltmq._cluster.links.messages import Answer, Call, Message
from siltmq._cluster.links.network import Network, UnsafeError, Wire
from siltmq._cluster.membership.registry import ClusterRegistry
from siltmq._errors import DamageError, ErrorCode, RefusedError

log = logging.getLogger(__name__)

TICK_S = 0.25
_REDIAL_S = 0.1
_MAX_UNPROVEN = 128
_QUIET_S = 60

Method = Callable[..., Awaitable[Any]]


class Peers:
    def __init__(
        self, me: NodeCredentials, registry: ClusterRegistry, network: Network, timeout_s: float
    ) -> None:
        self.links: dict[int, Link] = {}
        """Those that this node has dialled."""
        self.methods: dict[str, Method] = {}
        self.receive: Receiver = lambda link, message, body: None
        self.on_change: Callable[[int], None] = lambda node: None
        self.on_hang_up: Callable[[Link], None] = lambda link: None
        self._me = me
        self._registry = registry
        self._network = network
        self._timeout_s = timeout_s
        self._loop = asyncio.get_running_loop()
        self._accepted: list[Link] = []
        self._unproven: dict[Wire, None] = {}
        self._diallers: dict[int, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._down_since_s: dict[int, float] = {}
        self._refused_s: dict[int, float] = {}
        self._warned_s = -math.inf
        self._is_closed = False

    def dial_all(self) -> None:
        """Call it when the nodes change. Those that are down are tried at once."""
        for node in self._registry.nodes.keys() - {self._me.node}:
            if node in self._diallers:
                self._diallers[node].set()
            elif not self._is_closed:
                self._diallers[node] = asyncio.Event()
                self._spawn(self._keep_link(node))

    def accept(self, wire: Wire) -> None:
        if self._is_closed:
            wire.close()
            return
        if len(self._unproven) >= _MAX_UNPROVEN:  # a node proves itself at once
            del self._unproven[oldest := next(iter(self._unproven))]
            oldest.close()
        self._unproven[wire] = None
        self._spawn(self._admit(wire))

    def has_failed(self, node: int, since_s: float) -> bool:
        """By what has been seen since then: nothing listens on its port, or it is out of reach."""
        if node in self.links:
            return False
        down_s = self._loop.time() - max(since_s, self._down_since_s.get(node, since_s))
        return self._refused_s.get(node, -math.inf) > since_s or down_s > self._timeout_s

    async def call(self, node: int, method: str, *arguments: object, timeout_s: float) -> Any:
        """This node too. Raises RefusedError, and NOT_LEADER_OR_FOLLOWER if nothing was asked."""
        if node == self._me.node:
            return await self._carry_out(method, arguments)
        if node not in self.links:
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, f"node {node} is out of reach")
        return await self.links[node].call(method, *arguments, timeout_s=timeout_s)

    def tick(self) -> None:
        for link in [*self.links.values(), *self._accepted]:
            link.tick(math.ceil(self._timeout_s / TICK_S))

    async def close(self) -> None:
        self._is_closed = True
        for link in [*self.links.values(), *self._accepted]:
            link.close()
        for wire in list(self._unproven):
            wire.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, asyncio.sleep(0), return_exceptions=True)

    async def _keep_link(self, node: int) -> None:
        wake, failures = self._diallers[node], 0
        try:
            while node in self._registry.nodes:
                if node not in self.links:
                    failures = 0 if await self._dial(node) else failures + 1
                    if not failures or node in self._registry.present:  # else it is no news
                        self.on_change(node)
                is_up = node in self._registry.present
                pause_s = min(_REDIAL_S * failures, TICK_S if is_up else 4 * TICK_S)
                timer = self._loop.call_later(pause_s, wake.set) if failures else None
                await wake.wait()
                wake.clear()
                if timer:
                    timer.cancel()
        finally:
            del self._diallers[node]
            if link := self.links.get(node):
                link.close()

    async def _dial(self, node: int) -> bool:
        address, began_s, wire = self._registry.nodes[node], self._loop.time(), None
        try:
            async with asyncio.timeout(self._timeout_s):
                wire = await self._network.connect(address.host, address.port, address.has_tls)
                proof = await handshake.as_dialler(wire, self._me, node)
            self.links[node], wire = Link(wire, proof, self._take, self._lose), None
        except ConnectionRefusedError:
            self._refused_s[node] = began_s
        except StrangerError as error:
            self._warn(f"{address.host}:{address.port} is not node {node} of this cluster: {error}")
        except UnsafeError as error:
            self._warn(f"No link to node {node} at {address.host}:{address.port}: {error}")
        except (OSError, UnicodeError):
            pass  # the status and the in-sync sets tell of it
        finally:
            if wire:
                wire.close()
        return node in self.links

    async def _admit(self, wire: Wire) -> None:
        try:
            async with asyncio.timeout(self._timeout_s):
                proof = await handshake.as_listener(wire, self._me)
            self._accepted.append(Link(wire, proof, self._take, self._lose))
        except (StrangerError, OSError) as error:
            wire.close()
            if isinstance(error, StrangerError):
                self._warn(f"Refused a connection that claimed to be a node: {error}")
        finally:
            self._unproven.pop(wire, None)

    def _lose(self, link: Link) -> None:
        self._accepted = [each for each in self._accepted if each is not link]
        self.on_hang_up(link)
        if self.links.get(link.node) is link:
            del self.links[link.node]
            self._down_since_s[link.node] = self._loop.time()
            if link.node in self._diallers:
                self._diallers[link.node].set()
            self.on_change(link.node)

    def _take(self, link: Link, message: Message, body: memoryview) -> None:
        if isinstance(message, Call):
            self._spawn(self._answer(link, message))
        else:
            self.receive(link, message, body)

    async def _answer(self, link: Link, call: Call) -> None:
        try:
            link.send(Answer(call.number, 0, await self._carry_out(call.method, call.arguments)))
        except RefusedError as refusal:
            link.send(Answer(call.number, refusal.code, str(refusal)))
        except DamageError as damage:
            link.send(Answer(call.number, ErrorCode.CORRUPT_MESSAGE, str(damage)))
        except Exception:
            log.exception("A call from node %d failed", link.node)
            message = f"node {self._me.node} failed; its log says why"
            link.send(Answer(call.number, ErrorCode.UNKNOWN_SERVER_ERROR, message))

    async def _carry_out(self, method: str, arguments: tuple[object, ...]) -> Any:
        if method not in self.methods:
            message = f"node {self._me.node} doesn't serve {method}"
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message)
        return await self.methods[method](*arguments)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _warn(self, message: str) -> None:
        if self._loop.time() - self._warned_s >= _QUIET_S:
            self._warned_s = self._loop.time()
            log.warning("%s", message)
