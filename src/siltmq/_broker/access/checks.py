"""What a tenant, a user, a password and a rule may be. Each check raises RefusedError."""

import ipaddress
import re
from dataclasses import fields
from typing import get_args

from siltmq._broker.access.caller import ANONYMOUS
from siltmq._broker.access.model import Priority, Tenant
from siltmq._broker.access.rules import ANY, CLUSTER_NAME, USER_PREFIX, Acl, Resource
from siltmq._errors import ErrorCode, RefusedError, invalid_request

MAX_NAME_CHARACTERS = 255
MAX_PASSWORD_BYTES = 1024
_TENANT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")
_COUNTS = tuple(each.name for each in fields(Tenant) if each.name.startswith("max_"))
_RATES = "produce_bytes_per_s", "fetch_bytes_per_s"
_MAX_LIMIT = (1 << 63) - 1


def not_found(what: str) -> RefusedError:
    return RefusedError(ErrorCode.RESOURCE_NOT_FOUND, f"the {what} does not exist")


def taken(what: str) -> RefusedError:
    return RefusedError(ErrorCode.DUPLICATE_RESOURCE, f"{what} already exists")


def check_room(count: int, most: int, what: str) -> None:
    """`count` includes what is about to be added."""
    if count > most:
        raise RefusedError(ErrorCode.POLICY_VIOLATION, f"there may be at most {most:,} {what}")


def check_text(text: str, what: str, min_characters: int = 1) -> None:
    if not (min_characters <= len(text) <= MAX_NAME_CHARACTERS and text.isprintable()):
        raise invalid_request(
            f"{what} has {min_characters} to {MAX_NAME_CHARACTERS} printable characters"
        )


def check_tenant(tenant: Tenant) -> None:
    if not _TENANT_NAME.fullmatch(tenant.name):
        raise invalid_request(
            "a tenant's name has 1 to 32 lower-case ASCII letters, digits, underscores and dashes,"
            " and begins with a letter or digit"
        )
    if tenant.priority not in get_args(Priority):
        raise invalid_request("priority is high, normal or low")
    for key in _RATES + _COUNTS:
        value, least = getattr(tenant, key), int(key in _RATES)
        if value is not None and not (type(value) is int and least <= value <= _MAX_LIMIT):
            raise invalid_request(f"{key} is a whole number from {least}, or none for no limit")
    share = tenant.cache_share
    if share is not None and not (type(share) in (int, float) and 0 < share <= 1):
        raise invalid_request("cache_share is above 0 and at most 1, or none for no limit")


def check_user_name(name: str) -> None:
    check_text(name, "a user's name")
    # HTTP Basic ends a name at a colon, and a path at a slash.
    if name != name.strip() or ":" in name or "/" in name or name in (ANY, ANONYMOUS, ".", ".."):
        raise invalid_request(
            "a user's name has no colon, no slash and no space at either end,"
            f" and is not {ANY}, {ANONYMOUS}, '.' or '..'"
        )


def check_password(password: str) -> None:
    if re.search(r"[\x00\ud800-\udfff]", password) or not (
        0 < len(password.encode()) <= MAX_PASSWORD_BYTES
    ):
        raise invalid_request(
            f"a password has 1 to {MAX_PASSWORD_BYTES:,} bytes of UTF-8, and no NUL"
        )


def plain_host(host: str) -> str:
    """One spelling for each address. Other text stays as it is."""
    if ":" not in host:
        return host
    try:
        address = ipaddress.IPv6Address(host.partition("%")[0])
    except ValueError:
        return host
    return str(address.ipv4_mapped or address)


def checked_acl(acl: Acl) -> Acl:
    """A rule that could never apply is refused, since it may be meant to deny."""
    check_text(acl.name, "a resource's name")
    if acl.kind == Resource.CLUSTER and acl.name != CLUSTER_NAME:
        raise invalid_request(f"the only valid name for the cluster is {CLUSTER_NAME}")
    if not acl.principal.startswith(USER_PREFIX):
        raise invalid_request(f"a principal is {USER_PREFIX}NAME or {USER_PREFIX}{ANY}")
    check_text(acl.principal.removeprefix(USER_PREFIX), "a user's name")
    host = plain_host(acl.host)
    if host != ANY:
        try:
            ipaddress.ip_address(host)
        except ValueError:
            raise invalid_request(f"a rule's host is an IP address or {ANY}") from None
    return acl._replace(host=host)
