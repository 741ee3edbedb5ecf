"""Messages as people read them, and keys as they type them."""

import base64
import os
from typing import Any

from siltmq._cli.status import CommandError
from siltmq._cli.terminal.moments import spell_moment


def spell_message(message: dict[str, Any]) -> str:
    line = (
        f"{spell_moment(int(message['timestamp']))} partition={message['partition']:d}"
        f" offset={message['offset']:d} key={spell_field(message['key'])}"
        f" value={spell_field(message['value'])}"
    )
    if headers := message["headers"]:
        pairs = (f"{spell_field(each['name'])}: {spell_field(each['value'])}" for each in headers)
        line += f" headers=[{', '.join(pairs)}]"
    if message.get("truncated"):
        line += f" (cut short; the value has {message['value_bytes']:,d} bytes)"
    return line


def spell_field(field: Any) -> str:
    """Quoted, with every character that a terminal would act on escaped."""
    if field is None:
        return "null"
    return repr(field if isinstance(field, str) else base64.b64decode(field["base64"]))


def read_key(key: str | None, named_key: str | None, key_hex: str | None) -> bytes | None:
    given = [each for each in (key, named_key, key_hex) if each is not None]
    if len(given) > 1:
        raise CommandError("give only one of KEY, --key and --key-hex")
    if key_hex is None:
        return os.fsencode(given[0]) if given else None
    try:
        return bytes.fromhex(key_hex.removeprefix("0x"))
    except ValueError:
        raise CommandError(f"--key-hex: {key_hex!r} is not pairs of hex digits") from None
