"""How a member is named, under either protocol."""

from typing import NamedTuple


class Identity(NamedTuple):
    """Who a request claims to come from. Only a static member has an instance id."""

    member_id: str = ""
    instance_id: str | None = None
