"""A host and a port."""

import ipaddress
import re
from typing import NamedTuple, Self

_HOST_AND_PORT = re.compile(
    r"(?:\[(?P<ipv6>[\w:.%-]+)\]|(?P<name>[\w.-]{0,253})):(?P<port>[0-9]{1,5})", re.ASCII
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads `HOST:PORT` or `[IPV6]:PORT`. An empty host means every IPv4 interface."""
        match = _HOST_AND_PORT.fullmatch(text)
        if match is None or int(match["port"]) > 65535:
            raise ValueError(f"{text!r} is not an address such as 127.0.0.1:9092 or [::1]:9092")
        return cls(match["ipv6"] or match["name"] or "0.0.0.0", int(match["port"]))

    @property
    def is_wildcard(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_unspecified
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
