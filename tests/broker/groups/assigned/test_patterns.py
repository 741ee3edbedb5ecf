"""Subscriptions by regular expression."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._broker.catalog import topic_changes
from siltmq._broker.groups.assigned.patterns import match_topics
from siltmq._broker.groups.assigned.roster import MAX_PATTERN_SUBSCRIPTIONS
from siltmq._broker.topics.regexes import MAX_PATTERN_BYTES, compile_pattern
from siltmq._broker.topics.service import Draft
from siltmq._errors import ErrorCode
from siltmq._loop.steps import finish
from tests.support.consumer_stories import client_of, converge, queues_of
from tests.support.group_stories import refused, story

names = st.text("abB-", min_size=1, max_size=3)
PATTERNS = ["a.*", ".*b", "(?i)b+", "(^a.)|(^-.*)", "ab?", "[^a]{2}", "é|a", "a|", "é", "b" * 40]


async def create(scene, names):
    await scene.core.topics.create_many([Draft(name, 1) for name in names])


@settings(max_examples=30)
@given(pattern=st.sampled_from(PATTERNS), rounds=st.lists(st.sets(names), min_size=1, max_size=4))
@story()
async def test_matches_are_kept_up_to_date_as_topics_come_and_go(scene, pattern, rounds):
    topics, matches = scene.core.topics, None
    for toggled in rounds:
        doomed = [(name, None) for name in sorted(toggled) if topics.get(name)]
        await create(scene, sorted(toggled))
        await topics.delete_many(doomed)
        matches = await finish(match_topics(pattern, topics, matches))
        assert sorted(matches.names) == [t.name for t in topics if re.fullmatch(pattern, t.name)]


@pytest.mark.parametrize("remembered", [1, 100])
def test_a_member_follows_topics_that_come_grow_and_go(monkeypatch, remembered):
    @story()
    async def play(scene):
        ann = client_of(scene, "ann", pattern=r"eu-\d+")
        await converge(ann)
        await create(scene, ["eu-1", "eu-2", "eu-x", "us-1"])
        await converge(ann)
        assert ann.owned == queues_of(scene.core, "orders", "eu-1", "eu-2")

        await scene.core.topics.grow("eu-1", 3)
        await scene.core.topics.delete("eu-2")
        await scene.create_topic("eu-2")
        await converge(ann)
        assert ann.owned == queues_of(scene.core, "orders", "eu-1", "eu-2")

        ann.pattern = ""
        await converge(ann)
        assert ann.owned == queues_of(scene.core, "orders")

    monkeypatch.setattr(topic_changes, "REMEMBERED_CHANGES", remembered)
    play()


@story()
async def test_only_topics_that_could_match_or_have_changed_are_tried(scene):
    def steps(pattern, earlier=None):
        return len(list(match_topics(pattern, scene.core.topics, earlier)))

    await create(scene, [f"{prefix}-{number}" for prefix in "abc" for number in range(100)])
    assert steps(".*-7") > 300
    assert 100 < steps("b-.*") < 110
    earlier = await finish(match_topics(".*-7", scene.core.topics, None))
    await scene.create_topic("d-7")
    assert steps(".*-7", earlier) < 10


@story()
async def test_a_pattern_on_which_backtracking_never_ends_is_answered(scene):
    await scene.create_topic("a" * 248 + "b")
    (ann,) = await converge(client_of(scene, "ann", topics=(), pattern="(a+)+|(a|aa)+c"))
    assert (ann.owned, scene.group.state) == (set(), "Stable")


@pytest.mark.parametrize(
    "pattern",
    [
        "(",
        "*",
        r"(a)\1",
        "\\",
        "(é",
        "a{1001}",
        r"\pL{900}",
        "a{2}" * 33,
        "a" * MAX_PATTERN_BYTES * 2,
    ],
    ids=lambda pattern: pattern[:10],
)
def test_a_pattern_that_is_wrong_or_too_costly_is_refused(pattern):
    with refused(ErrorCode.INVALID_REGULAR_EXPRESSION):
        compile_pattern(pattern)


def test_a_long_list_of_alternatives_is_accepted():
    compile_pattern("|".join(rf"(^team-{number}\..*)" for number in range(150)))


@story()
async def test_a_bad_pattern_leaves_a_member_as_it_was(scene):
    (ann,) = await converge(client_of(scene, "ann"))
    with refused(ErrorCode.INVALID_REGULAR_EXPRESSION):
        await ann.send(topic_names=[], pattern="(")
    await converge(ann)
    assert (len(ann.owned), ann.epoch) == (1, 2)


@story()
async def test_a_group_has_only_so_many_different_patterns(scene):
    for number in range(MAX_PATTERN_SUBSCRIPTIONS):
        last = await client_of(scene, f"m{number}", pattern=f"t{number}").beat()
    await client_of(scene, "alike", pattern="t0").beat()
    await last.send(pattern="changed")
    with refused(ErrorCode.GROUP_MAX_SIZE_REACHED):
        await client_of(scene, "unlike", pattern="other").beat()
    await last.leave()
    await client_of(scene, "unlike", pattern="other").beat()
