"""What a member of a consumer or share group sends, and what it is told."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from siltmq._broker.access.reach import Reach
from siltmq._broker.groups.assigned.member import Profile
from siltmq._broker.groups.limits import MAX_GROUP_BYTES, MAX_ID_BYTES
from siltmq._broker.topics.regexes import compile_pattern
from siltmq._errors import invalid_request

MAX_SUBSCRIBED_NAMES = 100_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Heartbeat:
    """A field that is None is as it was, except in a join, which says everything."""

    member_id: str
    """Empty in a join that leaves the choice to the broker."""
    epoch: int
    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: int | None = None
    topic_names: Sequence[str] | None = None
    pattern: str | None = None
    reach: Reach | None = None
    """The topics that the sender may describe, in every heartbeat. None for all of them."""
    assignor: str | None = None
    owned: Collection[int] | None = None

    @property
    def is_full(self) -> bool:
        """A client sends such a one when it may have missed a reply."""
        has_subscription = self.topic_names is not None or self.pattern is not None
        return has_subscription and None not in (self.rebalance_timeout_ms, self.owned)

    def revise(self, old: Profile) -> Profile:
        """Raises RefusedError if no group could have such a member."""
        subscription = old.subscription
        if self.topic_names is not None:
            subscription = replace(subscription, names=frozenset(self.topic_names))
        if self.pattern is not None and self.pattern != subscription.pattern:
            compile_pattern(self.pattern)
            subscription = replace(subscription, pattern=self.pattern)
        is_narrowed = subscription.pattern and self.reach and not self.reach.is_everything
        if (reach := self.reach if is_narrowed else None) != subscription.reach:
            subscription = replace(subscription, reach=reach)
        timeout_ms = self.rebalance_timeout_ms
        profile = Profile(
            self.instance_id or old.instance_id,
            self.rack_id or old.rack_id,
            self.client_id,
            self.client_host,
            old.rebalance_timeout_ms if timeout_ms is None else timeout_ms,
            self.assignor or old.assignor,
            old.subscription if subscription == old.subscription else subscription,
        )
        if profile.size_bytes > MAX_GROUP_BYTES:
            raise invalid_request(f"a subscription has at most {MAX_GROUP_BYTES:,} bytes")
        return profile


@dataclass(frozen=True, slots=True)
class Answer:
    member_id: str
    epoch: int
    interval_ms: int = 0
    assigned: Collection[int] | None = None
    """None if the member knows it already."""


def check_sizes(beat: Heartbeat, ids: Mapping[str, str | None]) -> None:
    """`ids` are by what they are called."""
    for what, text in ids.items():
        if text is not None and (not text.strip() or len(text.encode()) > MAX_ID_BYTES):
            raise invalid_request(
                f"the {what} must have 1 to {MAX_ID_BYTES} bytes, and not be blank"
            )
    if len(beat.topic_names or ()) > MAX_SUBSCRIBED_NAMES:
        raise invalid_request(f"a member names at most {MAX_SUBSCRIBED_NAMES:,} topics")
