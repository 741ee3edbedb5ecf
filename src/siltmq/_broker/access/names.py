"""Each tenant's own names, and the qualified ones that the broker and its storage know.

Tenant `acme`'s topic, group or transactional id `x` is `@acme:x`. The default tenant's have no
prefix, but that one which begins with `@` gets `@:`. So no client can spell another tenant's name.
"""

DEFAULT_TENANT = "default"

_MARK = "@"
_AFTER_MARK = "A"
_ESCAPE = "@:"
_AFTER_ALL = "\x7f"
"""A topic's name is printable ASCII."""


def prefix_of(tenant: str) -> str:
    """Of its topics' names."""
    return "" if tenant == DEFAULT_TENANT else f"@{tenant}:"


def qualify(tenant: str, name: str) -> str:
    if tenant != DEFAULT_TENANT:
        return f"@{tenant}:{name}"
    return _ESCAPE + name if name.startswith(_MARK) else name


def split(qualified: str) -> tuple[str, str]:
    """The tenant, and its own name."""
    if qualified.startswith(_MARK):
        tenant, colon, name = qualified[1:].partition(":")
        if colon:
            return tenant or DEFAULT_TENANT, name
    return DEFAULT_TENANT, qualified


def tenant_of(qualified: str) -> str:
    return split(qualified)[0]


def strip(qualified: str) -> str:
    return split(qualified)[1]


def beside(qualified: str, name: str) -> str:
    """`name`, qualified for the tenant that has `qualified`."""
    return qualify(tenant_of(qualified), name)


def derived(prefix: str, qualified: str) -> str:
    """`dlq.` and `@acme:g` give `@acme:dlq.g`."""
    tenant, name = split(qualified)
    return qualify(tenant, prefix + name)


def topic_ranges(tenant: str) -> tuple[tuple[str, str], ...]:
    """Where its topics lie among all, in order: from each first name to before each second."""
    if tenant == DEFAULT_TENANT:
        return ("", _MARK), (_AFTER_MARK, _AFTER_ALL)
    return ((f"@{tenant}:", f"@{tenant};"),)
