"""A classic message's properties: one string, with its system fields among the user's."""

from siltmq._rocketmq import system_properties as names
from siltmq._rocketmq.message import Message

MAX_BYTES = 32_767
OMITTED = "silt-omitted-properties"
_NAME_END, _VALUE_END = "\x01", "\x02"
_NOTE_BYTES = 64
_USUAL_BYTES = 400


def parse_properties(text: str) -> dict[str, str]:
    """As in RocketMQ, one without a name or a value doesn't count. Decode with surrogateescape."""
    pairs = (item.partition(_NAME_END) for item in text.split(_VALUE_END))
    return {name: value for name, _, value in pairs if name and value}


def message_of(properties: dict[str, str], body: bytes) -> Message:
    """The caller adds what the request has elsewhere: flag, reconsume times, born time and host."""
    message = Message(
        body,
        properties.get(names.ID, ""),
        properties.get(names.TAGS, ""),
        properties.get(names.KEYS, ""),
        properties.get(names.SHARDING_KEY) or properties.get(names.GO_SHARDING_KEY, ""),
    )
    for name, value in properties.items():
        if name in names.STORED:
            message.system[name] = value
        elif not names.is_reserved(name):
            message.properties[name] = value
    return message


def properties_of(message: Message) -> dict[str, str]:
    fields = {
        names.TAGS: message.tag,
        names.KEYS: message.keys,
        names.ID: message.id,
        names.SHARDING_KEY: message.sharding_key,
    }
    return message.properties | message.system | {k: v for k, v in fields.items() if v}


def pack_properties(properties: dict[str, str]) -> bytes:
    """Within RocketMQ's limit. The largest are left out for that, and a property says so."""
    items = [_item(name, value) for name, value in properties.items()]
    size = sum(map(len, items))
    if size <= MAX_BYTES:
        return b"".join(items)
    if size == MAX_BYTES + 1:  # as some clients send it
        return b"".join(items)[:-1]
    if OMITTED in properties:  # of a message that has been sent on
        return pack_properties({k: v for k, v in properties.items() if k != OMITTED})
    # Consumers act on RocketMQ's own and on our notes, so those of a usual size stay.
    is_precious = [
        (name in names.RESERVED or name.startswith("silt-omitted-")) and len(item) < _USUAL_BYTES
        for name, item in zip(properties, items, strict=True)
    ]
    omitted = 0
    for index in sorted(range(len(items)), key=lambda at: (is_precious[at], -len(items[at]))):
        if size <= MAX_BYTES - _NOTE_BYTES:
            break
        size, items[index], omitted = size - len(items[index]), b"", omitted + 1
    return b"".join(items) + _item(OMITTED, str(omitted))


def _item(name: str, value: str) -> bytes:
    return f"{name}{_NAME_END}{value}{_VALUE_END}".encode(errors="surrogateescape")
