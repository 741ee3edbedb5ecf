"""Tries one kind of request as everybody who must not succeed, and then as one who must."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from siltmq._broker.access.rules import Operation, Resource, full_rights
from siltmq._broker.groups.offsets.bookmarks import Scope
from tests.rocketmq.security.premises import TENANT, key_of, unique, wrong_key_of
from tests.support.access import allow, deny

PREFIX = f"@{TENANT}:"
RIVALS = "rival", "native"


class Right(NamedTuple):
    operation: Operation
    kind: Resource
    name: str
    """The scene's attribute that has it."""


def on_topic(operation, name="topic"):
    return Right(Operation[operation], Resource.TOPIC, name)


def on_group(operation):
    return Right(Operation[operation], Resource.GROUP, "group")


def on_transactions(operation, name="producers"):
    return Right(Operation[operation], Resource.TRANSACTIONAL_ID, name)


class Row(NamedTuple):
    kind: int | str
    request: Callable
    """Of a scene."""
    needs: Sequence[Right] = ()
    changes: bool = False
    shows: str | None = None
    """The scene's attribute that a successful answer has."""
    filters: Sequence[Right] = ()
    """Without one of these it succeeds, but neither changes nor shows."""
    only_by: str | None = None
    """It concerns all tenants, so this user must succeed and no tenant's."""


class Answer(NamedTuple):
    code: int | str
    told: bytes
    asked: bytes

    def reveals(self, name):
        return name.encode() in self.told and name.encode() not in self.asked


class Scene:
    """Names that exist nowhere. A subclass makes them, and what has them, in the owner's tenant."""

    def __init__(self):
        stem = unique("s")
        self.topic, self.new_topic, self.group = f"t{stem}", f"n{stem}", f"g{stem}"
        self.producers, self.client_id, self.secret = f"p{stem}", f"c{stem}", f"x{stem}"
        self.stem, self.held_offsets = stem, []

    @property
    def private(self):
        return self.topic, self.group, self.producers, self.client_id, self.secret

    async def stored_state(self, core):
        group, topics = PREFIX + self.group, {}
        for name in core.topics.names_from(PREFIX):
            if name.startswith(PREFIX) and self.stem in name:
                topic = core.topics.require(name)
                ends = [await core.reader.bounds(topic, n) for n in range(topic.partition_count)]
                held = [await core.holding.find(topic, 0, each) for each in self.held_offsets]
                topics[name] = ends, dict(topic.overrides), list(map(bool, held))
        await core.pulling.positions.flush(group)
        return {
            "topics": topics,
            "settings": dict(core.catalog.group_overrides.get(group, {})),
            "standing": await core.bookmarks.of(group, Scope()),
            "members": [each.client_id for each in await core.pulling.members.of(group)],
        }


class Codes(NamedTuple):
    success: int | str
    unknown: int | str
    denied: int | str


def run_trials(site, row, scene, ghost, ask, codes):
    """`ask(key, scene)` gives an Answer. `ghost` is a scene of which nothing exists."""
    before = scene.state()

    def ask_in_vain(who, key, hidden=scene.private):
        answer = ask(key, scene)
        leaked = [each for each in hidden if answer.reveals(each)]
        assert not leaked, f"{who} was told {leaked}"
        assert PREFIX.encode() not in answer.told, who
        assert scene.state() == before, f"{who} changed something"
        return answer.code

    def rules(rule, rights):
        return [rule("clerk", *each[:2], getattr(scene, each.name)) for each in rights]

    assert ask_in_vain("nobody", None) == codes.unknown
    assert ask_in_vain("a forger", wrong_key_of("owner")) == codes.unknown
    assert ask_in_vain("an unknown key", key_of("nobody")) == codes.unknown
    if row.only_by:
        assert ask_in_vain("rival", key_of("rival")) == codes.denied
        assert ask_in_vain("owner", key_of("owner")) == codes.denied
        assert ask(key_of(row.only_by), scene).code == codes.success
        return
    for rival in RIVALS:
        code = ask_in_vain(rival, key_of(rival))
        assert code == ask(key_of(rival), ghost).code, f"{rival} can tell that it exists"
    for right in (*row.needs, *row.filters):
        site.set_rights("clerk", [*full_rights("clerk"), *rules(deny, [right])])
        hidden = scene.private if right in row.needs else [getattr(scene, right.name)]
        code = ask_in_vain(f"a user without {right}", key_of("clerk"), hidden)
        assert code == (codes.denied if right in row.needs else codes.success), right
    site.set_rights("clerk", rules(allow, [*row.needs, *row.filters]))
    answer = ask(key_of("clerk"), scene, is_allowed=True)
    assert answer.code == codes.success, answer
    assert PREFIX.encode() not in answer.told
    assert not row.shows or getattr(scene, row.shows).encode() in answer.told
    assert (scene.state() != before) == row.changes
