"""A right as people type it: `read:topic:orders`, `read,write:topic:pay*`, `alter:cluster`."""

from collections.abc import Iterable, Mapping

from siltmq._cli.status import CommandError

HELP = (
    "OPERATION:KIND:NAME, such as read:topic:orders or all:group:*. A name that ends in * is a"
    " prefix. The kinds are topic, group, transactional-id and cluster, which takes no name."
)


def read_rights(texts: Iterable[str], **more: str) -> list[dict[str, str]]:
    """As the API takes them. It is the API that knows the operations and kinds."""
    rights = []
    for text in texts:
        operations, kind, name = [*text.split(":", 2), "", ""][:3]
        if not (operations and kind) or (not name and _word(kind) != "cluster"):
            raise CommandError(f"{text!r} is not a right. Give {HELP}")
        named = {"name": name} if name else {}
        if name.endswith("*") and name != "*":
            named = {"name": name[:-1], "pattern": "prefixed"}
        for operation in operations.split(","):
            rights.append({"operation": _word(operation), "resource": _word(kind), **named, **more})
    return rights


def spell_right(right: Mapping[str, str]) -> str:
    text = f"{right['operation']}:{right['resource']}".replace("_", "-")
    ending = "*" if right["pattern"] == "prefixed" else ""
    return text if right["resource"] == "cluster" else f"{text}:{right['name']}{ending}"


def _word(text: str) -> str:
    return text.strip().lower().replace("-", "_")
