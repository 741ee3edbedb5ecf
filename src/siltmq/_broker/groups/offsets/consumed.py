"""What every group of a topic has read, for `retention.consumed`. What is in doubt is unread."""

import io
from collections.abc import Iterable

from siltmq._broker.groups.offsets.position import STEP_ROWS
from siltmq._broker.groups.registry import Registry
from siltmq._broker.groups.store import GroupStore
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._kernels.consumed import ConsumedSurvey
from siltmq._kernels.policies import Policies
from siltmq._loop.turns import Turns


async def survey_consumed(
    wanted: Iterable[Topic], topics: Topics, groups: Registry, store: GroupStore, policies: Policies
) -> bytes:
    survey, turns = ConsumedSurvey(store.offsets, policies, STEP_ROWS), Turns()
    every_step, is_wanted = Turns(1), False
    with store.watching_commits(survey.add_commits):
        for topic in wanted:
            survey.want(topic.route.first_queue)
            is_wanted = True
            await turns.step()
        if not is_wanted:
            return b""
        while survey.count():
            await every_step.step()
        for group in groups.active():
            for first_queue in (await group.find_subscribed()).topics:
                survey.add_subscriber(group.id, first_queue)
                await turns.step()
            await turns.step()
        for group_id in groups.attendance.groups():
            for read in filter(None, map(topics.get, groups.attendance.committed_topics(group_id))):
                survey.add_subscriber(group_id, read.route.first_queue)
                await turns.step()
        found = io.BytesIO()  # which, unlike a join, never copies them all at once
        while (rows := survey.report()) is not None:
            found.write(rows)
            await every_step.step()
    return found.getvalue()
