"""Kafka's `listeners` and `advertised.listeners`, served as `listen` and `advertise`.

A listener's protocol is a demand on the other settings, which security.py holds them to.
"""

from collections.abc import Sequence
from contextlib import suppress

from siltmq._config.address import Address
from siltmq._config.entry import Entry
from siltmq._config.kinds import Endpoint, Kind, ValueType

_ADDRESS_KEYS = {"listeners": "listen", "advertised.listeners": "advertise"}
_CONTROLLERS_KEY = "controller.listener.names"
_PROTOCOLS_KEY = "listener.security.protocol.map"
KEYS = (*_ADDRESS_KEYS, _CONTROLLERS_KEY, _PROTOCOLS_KEY)
_PROTOCOLS = "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"


class _Listener(Endpoint):
    value_type = ValueType.LIST

    def __init__(self, protocol: str) -> None:
        super().__init__()
        self._protocol = protocol

    def format(self, value: Address | None) -> str | None:
        return None if value is None else f"{self._protocol}://{value}"


def spellings_of(key: str, protocol: str) -> list[tuple[str, Kind]]:
    """Kafka's name for an address setting, and how its value is written there."""
    return [(name, _Listener(protocol)) for name, plain in _ADDRESS_KEYS.items() if plain == key]


def translate(sources: Sequence[Sequence[Entry]]) -> list[list[Entry]]:
    """The same sources, with Kafka's listener entries replaced by plain addresses."""
    # Translated entries go first, so that `listen` beside `listeners` wins.
    translated = [
        [_served(each, sources)[0] for each in source if each.key in _ADDRESS_KEYS]
        + [each for each in source if each.key not in KEYS]
        for source in sources
    ]
    _move_advertised_port(translated)
    return translated


def demands(sources: Sequence[Sequence[Entry]]) -> list[Entry]:
    """The last of each of the two keys, with its listener's protocol for a value."""
    latest = {each.key: each for source in sources for each in source if each.key in _ADDRESS_KEYS}
    return [each._replace(value=_served(each, sources)[1]) for each in latest.values()]


def _move_advertised_port(sources: Sequence[list[Entry]]) -> None:
    """Where one source listens and advertises on a port, and a later one listens on another.

    Kafka's own file names 9092 twice. Run beside that Kafka with `--listen`, the broker would
    send its clients there.
    """
    ports = [_port_of("listen", source) for source in sources]
    final = next((port for port in reversed(ports) if port is not None), None)
    for source, port in zip(sources, ports, strict=True):
        if final is None or port in (None, final):
            continue
        for index, entry in enumerate(source):
            if (address := _parsed(entry, "advertise")) and address.port == port:
                source[index] = entry._replace(value=str(address._replace(port=final)))


def _port_of(key: str, source: Sequence[Entry]) -> int | None:
    return next((found.port for each in reversed(source) if (found := _parsed(each, key))), None)


def _parsed(entry: Entry, key: str) -> Address | None:
    with suppress(ValueError):  # It is refused later, with all other mistakes.
        return Address.parse(str(entry.value)) if entry.key == key else None
    return None


def _served(entry: Entry, sources: Sequence[Sequence[Entry]]) -> tuple[Entry, str]:
    """The one listener for clients: its address under the plain key, and its protocol."""
    latest = {each.key: each.value for source in sources for each in source}
    controllers = [name.upper() for name in _items(latest.get(_CONTROLLERS_KEY, "CONTROLLER"))]
    pairs = (pair.upper().partition(":") for pair in _items(latest.get(_PROTOCOLS_KEY, "")))
    protocols = {name.strip(): protocol.strip() for name, _, protocol in pairs}
    found = []
    for listener in _items(entry.value):
        name, separator, address = listener.partition("://")
        if not separator:
            raise entry.error(f"{entry.key}: {listener!r} is not of the form PLAINTEXT://HOST:PORT")
        if name.upper() in controllers:
            continue
        if (protocol := protocols.get(name.upper(), name.upper())) not in _PROTOCOLS:
            raise entry.error(
                f"{entry.key}: {_PROTOCOLS_KEY} must make {name} one of {', '.join(_PROTOCOLS)}"
            )
        found.append((Entry(_ADDRESS_KEYS[entry.key], address, entry.origin), protocol))
    if len(found) != 1:
        raise entry.error(
            f"{entry.key}: one listener for clients is served, not {len(found)}; nodes use it too,"
            " and with tls.allow.plaintext it takes both TLS and plaintext"
        )
    return found[0]


def _items(value: object) -> list[str]:
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return [text for item in items if (text := str(item).strip())]
