"""A private network that can be cut: each place is a network namespace behind one router.

It needs root. The namespaces have no names, and no link to the machine's own network, so they go
with the last process that uses them.
"""

import subprocess

from tests.support.loopback_network import LoopbackNetwork
from tests.support.programs import UnavailableError

_ROUTER = "router"


class Network:
    def __init__(self, places):
        self._numbers = {place: number for number, place in enumerate(places, 1)}
        self._namespaces = {}
        self._cuts = []
        try:
            for place in (_ROUTER, *places):
                self._namespaces[place] = LoopbackNetwork()
            self._run(_ROUTER, "sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
            for place in places:
                self._plug_in(place)
        except OSError as error:
            self.close()
            raise UnavailableError(f"can't make network namespaces; not root? {error}") from error

    def host(self, place):
        return f"10.77.{self._numbers[place]}.2"

    def command_prefix(self, place):
        return self._namespaces[place].command_prefix

    def entered(self, place):
        """For this thread, and the threads and processes that it starts meanwhile."""
        return self._namespaces[place].entered()

    def cut(self, sources, targets):
        """Packets that go this way vanish."""
        cuts = [
            f"from {self.host(source)} to {self.host(target)} blackhole"
            for source in sources
            for target in targets
        ]
        self._ip(_ROUTER, *(f"rule add {cut}" for cut in cuts))
        self._cuts += cuts

    def heal(self):
        cuts, self._cuts = self._cuts, []
        self._ip(_ROUTER, *(f"rule del {cut}" for cut in cuts))

    def close(self):
        while self._namespaces:
            self._namespaces.popitem()[1].close()

    def _plug_in(self, place):
        number = self._numbers[place]
        port, gateway = f"port{number}", f"10.77.{number}.1"
        self._ip(
            _ROUTER,
            f"link add name {port} type veth peer name eth0 netns {self._path(place)}",
            f"address add {gateway}/24 dev {port}",
            f"link set dev {port} up",
        )
        self._ip(
            place,
            f"address add {self.host(place)}/24 dev eth0",
            "link set dev eth0 up",
            f"route add default via {gateway}",
        )

    def _path(self, place):
        return self._namespaces[place].path

    def _ip(self, place, *commands):
        self._run(place, "ip", "-batch", "-", typed="".join(f"{each}\n" for each in commands))

    def _run(self, place, *command, typed=""):
        command = [*self.command_prefix(place), *command]
        done = subprocess.run(command, input=typed, capture_output=True, text=True)
        if done.returncode:
            raise OSError(done.stderr.strip())
